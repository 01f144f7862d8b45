# What every server's pod has in common.
- op: add
  path: /spec/template/spec/containers/0/securityContext
  value:
    runAsNonRoot: true
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}
- op: add
  path: /spec/template/spec/automountServiceAccountToken
  value: false
# Otherwise Kubernetes sets MLFLOW_PORT=tcp://..., which MLflow reads as its own setting.
- op: add
  path: /spec/template/spec/enableServiceLinks
  value: false
