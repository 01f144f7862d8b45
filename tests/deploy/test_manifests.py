"""k8s/ against a real API server."""

import copy
import re

import pytest
import redis
import yaml
from kubernetes.utils import parse_quantity

from tasks import deployment
from tests.deploy.cluster import RefusedError, api_server
from tests.deploy.task_pods import merged
from tests.processes import free_port, running, wait_until
from tests.programs import ROOT, program
from tests.workflows.packaged import Package


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.kubectl("apply", "--validate=strict", "--kustomize", ROOT / "k8s")
        yield cluster


@pytest.fixture(scope="module")
def objects(cluster):
    rendered = yaml.safe_load_all(cluster.kubectl("kustomize", ROOT / "k8s"))
    return {(each["kind"], each["metadata"]["name"]): each for each in rendered}


@pytest.fixture(scope="module")
def task_pods(objects, tmp_path_factory):
    package = Package.build(tmp_path_factory.mktemp("package"), UVR_IMAGE="uvr:test", UVR_POD_TEMPLATE="uvr-task")
    tasks = package.tasks.values()
    return [merged(objects["PodTemplate", task.metadata.pod_template_name]["template"], task) for task in tasks]


def servers(objects):
    """The pod template of each server, by name."""
    return {name: each["spec"]["template"] for (_, name), each in objects.items() if "template" in each.get("spec", {})}


def pod(name, template):
    metadata = {"name": name, "namespace": "uvr-production"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": copy.deepcopy(template["spec"])}


def selects(selector, labels):
    tests = {"In": lambda rule: labels.get(rule["key"]) in rule["values"], "Exists": lambda rule: rule["key"] in labels}
    by_rule = (tests[rule["operator"]](rule) for rule in selector.get("matchExpressions", []))
    return selector.get("matchLabels", {}).items() <= labels.items() and all(by_rule)


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ({"imagePullPolice": "Always"}, "unknown field"),
        ({"resources": {"requests": {"nvidia.com/gpu": 1}}}, "Limit must be set"),
        ({"securityContext": {}}, "restricted"),
    ],
)
def test_the_server_refuses_a_faulty_pod(cluster, objects, fault, complaint):
    faulty = pod("faulty", objects["PodTemplate", "uvr-task"]["template"])
    faulty["spec"]["containers"][0] |= fault
    with pytest.raises(RefusedError, match=complaint):
        cluster.try_out(faulty)


def test_the_server_admits_the_pod_of_every_task_and_server(cluster, objects, task_pods):
    templates = [*task_pods, *copy.deepcopy(list(servers(objects).values()))]
    for template in templates:
        mounted = {mount["name"] for mount in template["spec"]["containers"][0].get("volumeMounts", [])}
        if "data" in mounted:  # as a StatefulSet adds it
            claim = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
            template["spec"].setdefault("volumes", []).append(claim)
        template["spec"].setdefault("serviceAccountName", "uvr-tasks")  # no controller has made "default"
    answer = cluster.try_out(*(pod(f"pod-{number}", template) for number, template in enumerate(templates)))
    assert answer.count("created") == len(templates) > len(servers(objects))


def test_every_task_fits_flytes_limits_and_the_quota(objects, task_pods):
    values = yaml.safe_load((ROOT / "k8s/flyte-values.yaml").read_text())
    caps = values["configmap"]["task_resource_defaults"]["task_resources"]["limits"]
    caps |= {"ephemeral-storage": caps["ephemeralStorage"], "nvidia.com/gpu": caps["gpu"]}
    quota = objects["ResourceQuota", "uvr"]["spec"]["hard"]
    limits = [each["spec"]["containers"][0]["resources"]["limits"] for each in task_pods]
    assert any("nvidia.com/gpu" in each for each in limits)
    for resource, amount in (item for each in limits for item in each.items()):
        assert parse_quantity(amount) <= parse_quantity(caps[resource]), resource
        at_once = deployment.GPU_CONCURRENCY if resource == "nvidia.com/gpu" else deployment.CPU_CONCURRENCY
        if allowed := quota.get(f"requests.{resource}"):
            assert at_once * parse_quantity(amount) <= parse_quantity(allowed), resource


def test_each_service_leads_to_a_port_of_its_server(objects):
    for name, server in servers(objects).items():
        service = objects["Service", name]["spec"]
        assert selects({"matchLabels": service["selector"]}, server["metadata"]["labels"])
        assert service["ports"][0]["port"] == server["spec"]["containers"][0]["ports"][0]["containerPort"]


def test_the_network_admits_only_those_who_need_each_server(objects):
    pods = {name: server["metadata"]["labels"] for name, server in servers(objects).items()}
    pods |= {"task": {"execution-id": "f1"}, "stranger": {}}
    policies = [each["spec"] for (kind, _), each in objects.items() if kind == "NetworkPolicy"]
    assert {"podSelector": {}, "policyTypes": ["Ingress"]} in policies
    admitted = {
        (client, server)
        for server in servers(objects)
        for policy in policies
        if selects(policy["podSelector"], pods[server])
        for rule in policy.get("ingress", [])
        if {"port": objects["Service", server]["spec"]["ports"][0]["port"]} in rule["ports"]
        for peer in rule["from"]
        for client in pods
        if "podSelector" in peer and selects(peer["podSelector"], pods[client])
    }
    clients = {(client, server) for client in ("task", "uvr-serving") for server in ("mlflow", "redis")}
    assert admitted == {*clients, ("mlflow", "postgres")}


def test_secrets_come_from_the_documented_command_alone(objects):
    assert "Secret" not in {kind for kind, _ in objects}
    templates = [*servers(objects).values(), objects["PodTemplate", "uvr-task"]["template"]]
    sources = [variable.get("valueFrom", {}) for each in templates for variable in each["spec"]["containers"][0]["env"]]
    needed = {source["secretKeyRef"]["key"] for source in sources if "secretKeyRef" in source}
    assert needed == set(re.findall(r"--from-literal=(\w+)=", (ROOT / "docs/deploying.md").read_text()))


def test_redis_as_deployed_keeps_a_write_through_a_kill(tmp_path):
    _, stateful_set = yaml.safe_load_all((ROOT / "k8s/redis.yaml").read_text())
    arguments = stateful_set["spec"]["template"]["spec"]["containers"][0]["args"]
    arguments = [argument.replace("$(REDISCLI_AUTH)", "dummy") for argument in arguments]
    port, log = free_port(), tmp_path / "redis.log"
    command = [program("redis-server"), *arguments, "--bind", "127.0.0.1", "--port", str(port)]
    for count in (1, 2):
        with running(command, log, cwd=tmp_path), redis.Redis("127.0.0.1", port, password="dummy") as client:
            wait_until(client.ping, redis.ConnectionError, log)
            assert client.incr("events") == count
