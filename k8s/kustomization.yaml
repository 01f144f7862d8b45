# docs/deploying.md says what to change here, and which secrets to create first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

# Flyte runs a project's tasks in <project>-<domain>.
namespace: uvr-production

resources:
  - namespace.yaml
  - quota.yaml
  - network-policies.yaml
  - task-pods.yaml
  - postgres.yaml
  - mlflow.yaml
  - redis.yaml
  - serving.yaml

images:
  - name: uvr
    newName: registry.example.com/uvr
    newTag: 0.1.0

configMapGenerator:
  - name: uvr-settings
    literals:
      - MLFLOW_TRACKING_URI=http://mlflow:5000
      - MLFLOW_ARTIFACTS_DESTINATION=s3://example-bucket/mlflow

labels:
  - pairs:
      app.kubernetes.io/part-of: uvr

patches:
  - path: unprivileged.yaml
    target:
      kind: Deployment|StatefulSet
