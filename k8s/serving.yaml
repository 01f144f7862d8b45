apiVersion: v1
kind: Service
metadata:
  name: uvr-serving
spec:
  selector: {app.kubernetes.io/name: uvr-serving}
  ports:
    - {name: http, port: 8000}
---
# No `replicas`: the autoscaler owns that number, and an apply must not reset it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: uvr-serving
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: uvr-serving}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: uvr-serving}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: uvr-serving}
      containers:
        - name: uvr
          image: uvr
          command: [uvr, serve, --host, 0.0.0.0, --port, "8000"]
          env:
            - {name: UVR_IN_POD, value: "true"}
            - {name: UVR_HOME, value: /home/uvr/.uvr}
            # Otherwise libraries size their thread pools by the node's cores.
            - {name: OMP_NUM_THREADS, value: "1"}
            - {name: POLARS_MAX_THREADS, value: "1"}
            - name: MLFLOW_TRACKING_URI
              valueFrom:
                configMapKeyRef: {name: uvr-settings, key: MLFLOW_TRACKING_URI}
            - name: UVR_ONLINE_STORE
              valueFrom:
                secretKeyRef: {name: uvr, key: UVR_ONLINE_STORE}
            - name: UVR_API_TOKEN
              valueFrom:
                secretKeyRef: {name: uvr-servers, key: UVR_API_TOKEN}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Requests keep coming until every proxy has heard that the pod is leaving.
            preStop:
              exec:
                command: [sleep, "10"]
          # No CPU limit: throttling would show in the p99.
          resources:
            requests: {cpu: "1", memory: 8Gi}
            limits: {memory: 8Gi}
          volumeMounts:
            - {name: home, mountPath: /home/uvr}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: uvr-serving
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: uvr-serving}
  minReplicas: 2
  maxReplicas: 12
  metrics:
    # A pod scores on one core, so its queue grows well before that core is full.
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 50}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: uvr-serving
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: uvr-serving}
