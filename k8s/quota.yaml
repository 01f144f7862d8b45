apiVersion: v1
kind: ResourceQuota
metadata:
  name: uvr
spec:
  hard:
    requests.cpu: "200"
    requests.memory: 800Gi
    requests.nvidia.com/gpu: "8"
    requests.storage: 200Gi
