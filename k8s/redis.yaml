apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  selector: {app.kubernetes.io/name: redis}
  ports:
    - {name: redis, port: 6379}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
spec:
  serviceName: redis
  selector:
    matchLabels: {app.kubernetes.io/name: redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: redis}
    spec:
      securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: redis
          image: redis:7.2.11-bookworm
          command: [redis-server]
          args:
            - --requirepass
            - $(REDISCLI_AUTH)
            # An event is on disk before it is acknowledged.
            - --appendonly
            - "yes"
            - --appendfsync
            - always
            - --save
            - ""
            # A full store refuses writes: it never forgets a user. The rest of the limit is for rewriting the log.
            - --maxmemory
            - 10gb
            - --maxmemory-policy
            - noeviction
          workingDir: /data
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: uvr-servers, key: REDIS_PASSWORD}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            exec:
              command: [redis-cli, -e, ping]
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 16Gi}
            limits: {memory: 16Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
