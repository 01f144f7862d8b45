"""Turns the deployment settings into each task's pod, resources, timeout and retries."""

import math
import os
import warnings
from datetime import timedelta
from typing import Any

from flytekit import PodTemplate, Resources
from flytekit.extras.accelerators import GPUAccelerator
from kubernetes.client import V1Container, V1EnvFromSource, V1PodSpec, V1SecretEnvSource
from kubernetes.utils import parse_quantity

from tasks import deployment
from uvr_core.errors import ConfigError

with warnings.catch_warnings(action="ignore", category=FutureWarning):  # it would have us use pod_template
    from flytekitplugins.pod import Pod

RETRIES = 3
_GIVEN_GPU = "UVR_GIVEN_GPU"


def on_cpu(task: str, retries: int = RETRIES) -> dict[str, Any]:
    """Arguments for @task."""
    return _shared(task, retries) | {"pod_template": PodTemplate(_pod_spec())}


def on_gpu(task: str) -> dict[str, Any]:
    """Arguments for @task. The accelerator only selects the node: `gpu` is what asks for a device."""
    if not deployment.GPU:
        return on_cpu(task)
    shared = _shared(task, RETRIES, gpu="1")
    shared["environment"][_GIVEN_GPU] = "1"
    return shared | {
        "task_config": Pod(_pod_spec(), primary_container_name="primary"),
        "accelerator": GPUAccelerator(deployment.GPU),
        "shared_memory": "2Gi",
    }


def require_given_gpu() -> None:
    """Training falls back to the CPU in silence, and would hold the GPU for hours."""
    import torch

    if os.environ.get(_GIVEN_GPU) and not torch.cuda.is_available():
        raise ConfigError(
            f"This task was given a GPU, but torch {torch.__version__} finds no CUDA device. "
            "Check the image and the node's driver, or register with UVR_GPU=none."
        )


def _shared(task: str, retries: int, gpu: str | None = None) -> dict[str, Any]:
    size = deployment.size(task)
    resources = Resources(cpu=size.cpu, mem=size.mem, ephemeral_storage=size.disk, gpu=gpu)
    threads = math.ceil(parse_quantity(size.cpu))  # torch would start one for each core of the node
    return {
        "container_image": deployment.IMAGE,
        "environment": deployment.ENVIRONMENT | {"OMP_NUM_THREADS": str(threads)},
        "pod_template_name": deployment.POD_TEMPLATE,
        "requests": resources,
        "limits": resources,
        "timeout": timedelta(minutes=int(size.minutes)),
        "retries": retries,
    }


def _pod_spec() -> V1PodSpec:
    secret = V1EnvFromSource(secret_ref=V1SecretEnvSource(name=deployment.SECRET, optional=True))
    return V1PodSpec(containers=[V1Container(name="primary", env_from=[secret])])
