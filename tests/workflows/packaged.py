"""The workflows as `pyflyte package` serialises them, and their commands run as a backend would run them."""

import os
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from flyteidl.admin.launch_plan_pb2 import LaunchPlan
from flyteidl.admin.task_pb2 import TaskSpec
from flyteidl.admin.workflow_pb2 import WorkflowSpec
from flyteidl.core.errors_pb2 import ErrorDocument
from flyteidl.core.literals_pb2 import Literal, LiteralCollection, LiteralMap
from google.protobuf.json_format import MessageToDict

from tests.programs import ROOT

BIN = Path(sys.executable).parent


@dataclass
class Package:
    tasks: dict
    workflows: dict
    launch_plans: dict

    @classmethod
    def build(cls, folder, **settings):
        command = [BIN / "pyflyte", "--pkgs", "workflows", "package", "--copy", "none", "--output", folder / "all.tgz"]
        subprocess.run(command, cwd=ROOT, env={"HOME": str(folder)} | settings, check=True, capture_output=True)
        found = {"1": [], "2": [], "3": []}
        with tarfile.open(folder / "all.tgz") as archive:
            for member in archive:
                found[member.name[-4]].append(archive.extractfile(member).read())
        tasks = [TaskSpec.FromString(each).template for each in found["1"]]
        workflows = [WorkflowSpec.FromString(each).template for each in found["2"]]
        plans = [LaunchPlan.FromString(each) for each in found["3"]]
        return cls(*({each.id.name: each for each in kind} for kind in (tasks, workflows, plans)))

    def steps(self, workflow):
        """Each node by its id, with its task."""
        nodes = self.workflows[workflow].nodes
        inner = (node.array_node.node if node.HasField("array_node") else node for node in nodes)
        return {
            node.id: (node, self.tasks[own.task_node.reference_id.name]) for node, own in zip(nodes, inner, strict=True)
        }


def container(task):
    (primary,) = MessageToDict(task.k8s_pod.pod_spec)["containers"]
    return primary | {"env": {variable["name"]: variable["value"] for variable in primary["env"]}}


def listed(*literals):
    return Literal(collection=LiteralCollection(literals=literals))


class Pod:
    """One attempt of a task: a process with its own home and temp folder, that starts from nothing but its spec."""

    def __init__(self, task, inputs, scratch, blobs, secrets, previous=None):
        self.folder, primary = Path(tempfile.mkdtemp(dir=scratch)), container(task)
        self.checkpoint = f"{blobs}/checkpoints/{self.folder.name}"
        (self.folder / "inputs.pb").write_bytes(LiteralMap(literals=inputs).SerializeToString())
        filled = {
            "{{.input}}": self.folder / "inputs.pb",
            "{{.outputPrefix}}": self.folder / "outputs",
            "{{.rawOutputDataPrefix}}": f"{blobs}/raw/{self.folder.name}",
            "{{.checkpointOutputPrefix}}": self.checkpoint,
            "{{.prevCheckpointPrefix}}": previous.checkpoint if previous else "",
        }
        own = {name: tempfile.mkdtemp(dir=self.folder) for name in ("HOME", "TMPDIR")}
        identity = {f"FLYTE_INTERNAL_{of}_{part}": "test" for of in ("EXECUTION", "TASK") for part in _IDENTITY}
        environment = primary["env"] | own | identity | secrets | {"PATH": f"{BIN}:{os.defpath}"}
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [filled.get(argument, argument) for argument in primary["args"]],
                cwd=own["HOME"],
                env=environment | {"OMP_NUM_THREADS": "1"},
                stdout=log,
                stderr=log,
            )

    def output(self):
        assert not (error := self.error()), error
        return LiteralMap.FromString((self.folder / "outputs/outputs.pb").read_bytes()).literals["o0"]

    def error(self):
        assert self.process.wait(300) == 0, (self.folder / "log").read_text()
        path = self.folder / "outputs/error.pb"
        return ErrorDocument.FromString(path.read_bytes()).error if path.exists() else None


_IDENTITY = ("PROJECT", "DOMAIN", "ID", "NAME", "VERSION", "WORKFLOW", "LAUNCHPLAN")
