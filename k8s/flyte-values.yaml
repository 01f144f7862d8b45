# Values for Flyte's own Helm chart, flyte-core. They are not part of the kustomization.
configmap:
  # The chart caps a task at 2 CPUs and 1Gi, and refuses to register a larger one.
  task_resource_defaults:
    task_resources:
      limits:
        cpu: 32
        memory: 128Gi
        ephemeralStorage: 500Gi
        gpu: 1
  k8s:
    plugins:
      k8s:
        # The training pod asks for a node that has this label with the value nvidia-a10g.
        gpu-device-node-label: k8s.amazonaws.com/accelerator
        resource-tolerations:
          - nvidia.com/gpu:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
