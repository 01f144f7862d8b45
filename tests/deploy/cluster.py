"""A real Kubernetes API server on loopback. It validates and stores objects, and has no node to run them on."""

import json
import secrets
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.processes import free_port, running, wait_until
from tests.programs import program


class RefusedError(Exception):
    pass


@dataclass(frozen=True)
class Cluster:
    folder: Path

    def kubectl(self, *arguments, objects=()):
        """Warnings count as refusals: they are how the server reports a pod that is not "restricted"."""
        own = ["--kubeconfig", self.folder / "kubeconfig", "--cache-dir", self.folder / "cache", "--warnings-as-errors"]
        command = [program("kubectl"), *own, *arguments]
        done = subprocess.run(command, input=yaml.safe_dump_all(objects), capture_output=True, text=True, timeout=60)
        if done.returncode:
            raise RefusedError(done.stderr)
        return done.stdout

    def try_out(self, *objects):
        return self.kubectl("apply", "--dry-run=server", "--validate=strict", "--filename=-", objects=objects)


@contextmanager
def api_server(folder):
    store, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    etcd = [
        program("etcd"),
        "--data-dir=etcd",
        "--unsafe-no-fsync",
        f"--listen-client-urls={store}",
        f"--advertise-client-urls={store}",
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster=default={peer}",
    ]
    server = [
        program("kube-apiserver"),
        f"--etcd-servers={store}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={port}",
        "--endpoint-reconciler-type=none",
        "--cert-dir=.",
        "--token-auth-file=tokens.csv",
        "--anonymous-auth=false",
        "--service-account-issuer=uvr-test",
        "--service-account-key-file=accounts.key",
        "--service-account-signing-key-file=accounts.key",
        "--service-cluster-ip-range=10.0.0.0/24",
    ]
    _write_credentials(folder, port)
    cluster = Cluster(folder)
    with ExitStack() as stack:
        stack.enter_context(running(etcd, folder / "etcd.log", cwd=folder))
        stack.enter_context(running(server, folder / "server.log", cwd=folder))
        wait_until(lambda: cluster.kubectl("get", "--raw=/readyz"), RefusedError, folder / "server.log")
        yield cluster


def _write_credentials(folder, port):
    token = secrets.token_hex()
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    (folder / "accounts.key").write_bytes(key)
    address = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "apiserver.crt"}
    kubeconfig = {
        "clusters": [{"name": "test", "cluster": address}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
