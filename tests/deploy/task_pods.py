"""The pods that Flyte's backend would make of the packaged tasks, by its documented rules."""

import os
import subprocess
import sysconfig
import tarfile
from pathlib import Path

from flyteidl.admin.task_pb2 import TaskSpec
from google.protobuf.json_format import MessageToDict

from tests.deploy.cluster import ROOT


def serialised_tasks(folder, **settings):
    package = folder / "package.tgz"
    pyflyte = Path(sysconfig.get_path("scripts"), "pyflyte")
    command = [pyflyte, "--pkgs", "workflows", "package", "--image", "uvr:test", "--copy", "none", "--output", package]
    subprocess.run(command, cwd=ROOT, env=os.environ | settings, check=True)
    with tarfile.open(package) as archive:
        tasks = [archive.extractfile(member).read() for member in archive if member.name.endswith("_1.pb")]
    return [TaskSpec.FromString(task).template for task in tasks]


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
