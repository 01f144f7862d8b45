apiVersion: v1
kind: Namespace
metadata:
  name: uvr-production
  labels:
    # The pods all meet "restricted". Only "baseline" is enforced, since Flyte and service meshes may add containers.
    pod-security.kubernetes.io/enforce: baseline
    pod-security.kubernetes.io/warn: restricted
---
# Bind this to a cloud role that reads DATA and writes Flyte's blob store.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: uvr-tasks
automountServiceAccountToken: false
---
# Bind this to a cloud role that reads, writes and deletes under MLFLOW_ARTIFACTS_DESTINATION.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: mlflow
