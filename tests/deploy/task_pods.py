"""The pods that Flyte's backend would make of the packaged tasks, by its documented rules."""

from google.protobuf.json_format import MessageToDict


def merged(base, task):
    """The task's pod over the PodTemplate `base`."""
    own = MessageToDict(task.k8s_pod.pod_spec)
    (default,), (primary,) = base["spec"]["containers"], own["containers"]
    # The pod plugin repeats its variables, which Kubernetes allows with a warning.
    variables = {variable["name"]: variable for variable in default["env"] + primary["env"]}
    container = default | primary | {"env": list(variables.values())}
    for amounts in container["resources"].values():
        if "gpu" in amounts:
            amounts["nvidia.com/gpu"] = amounts.pop("gpu")
    spec = base["spec"] | own | {"containers": [container]}
    if task.extended_resources.HasField("shared_memory"):
        memory = task.extended_resources.shared_memory
        container["volumeMounts"] = [{"name": memory.mount_name, "mountPath": memory.mount_path}]
        spec["volumes"] = [
            {"name": memory.mount_name, "emptyDir": {"medium": "Memory", "sizeLimit": memory.size_limit}}
        ]
    return {"spec": spec}
