# The base of every task's pod. Flyte merges the container named "default" into each container that it starts.
# The tasks add their resources, and every key of the Secret `uvr` as a variable.
apiVersion: v1
kind: PodTemplate
metadata:
  name: uvr-task
template:
  spec:
    serviceAccountName: uvr-tasks
    enableServiceLinks: false
    securityContext:
      runAsNonRoot: true
      seccompProfile: {type: RuntimeDefault}
    containers:
      - name: default
        image: uvr
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        env:
          - name: MLFLOW_TRACKING_URI
            valueFrom:
              configMapKeyRef: {name: uvr-settings, key: MLFLOW_TRACKING_URI}
