"""A real API server, controller manager and scheduler on loopback, without a kubelet."""

import json
import secrets
import subprocess

from infra.local.processes import BIN, Processes, until

# Without a node they are only written into Services, and nothing connects to them.
SERVICE_ADDRESSES = "10.96.0.0/24"


class ControlPlane(Processes):
    def kubeconfig(self, name, token):
        server = {
            "server": f"https://{self.address('api')}",
            "certificate-authority": str(self.folder / "certs/apiserver.crt"),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": "local", "user": name}}],
            "clusters": [{"name": "local", "cluster": server}],
            "users": [{"name": name, "user": {"token": token}}],
        }
        (self.folder / f"{name}.kubeconfig").write_text(json.dumps(config))
        return self.folder / f"{name}.kubeconfig"

    def call(self, program, *words, stdin=None, check=True, user="admin", seconds=400):
        """Run kubectl or helm, which can reach no other cluster than this one."""
        environment = {
            "KUBECONFIG": str(self.folder / f"{user}.kubeconfig"),
            "HOME": str(self.folder),
        }
        done = subprocess.run(
            [BIN / program, *map(str, words)],
            input=stdin,
            env=environment,
            capture_output=True,
            text=True,
            timeout=seconds,
        )
        if check and done.returncode:
            raise RuntimeError(f"{program} {words}: {done.stdout}{done.stderr}")
        return done

    def up(self):
        token = secrets.token_hex(16)
        (self.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        subprocess.run(
            ["openssl", "genrsa", "-out", self.folder / "accounts.key", "2048"],
            check=True,
            capture_output=True,
        )
        etcd, admin = f"http://{self.address('etcd')}", self.kubeconfig("admin", token)
        urls = [
            "--listen-client-urls",
            etcd,
            "--advertise-client-urls",
            etcd,
            "--listen-peer-urls",
            f"http://{self.address('etcd-peer')}",
        ]
        self.start("etcd", [BIN / "etcd", "--data-dir", "etcd", *urls])
        flags = {
            "etcd-servers": etcd,
            "bind-address": self.host,
            "advertise-address": self.host,
            "kubelet-preferred-address-types": "InternalIP",
            "secure-port": self.port("api"),
            "endpoint-reconciler-type": "none",
            "cert-dir": "certs",
            "token-auth-file": "tokens.csv",
            "authorization-mode": "RBAC",
            "service-cluster-ip-range": SERVICE_ADDRESSES,
            "service-account-issuer": f"https://{self.address('api')}",
            "service-account-key-file": "accounts.key",
            "service-account-signing-key-file": "accounts.key",
        }
        self.start(
            "api", [BIN / "kube-apiserver", *(f"--{name}={value}" for name, value in flags.items())]
        )
        self.await_ready(
            "api",
            lambda: not self.call("kubectl", "get", "--raw", "/readyz", check=False).returncode,
        )
        common = [f"--kubeconfig={admin}", "--secure-port=0", "--leader-elect=false"]
        accounts = [
            "--root-ca-file=certs/apiserver.crt",
            "--service-account-private-key-file=accounts.key",
        ]
        # The node controller would take a node without a kubelet for lost, or one with a slow one.
        controllers = [
            "--flex-volume-plugin-dir=flex",
            "--controllers=*,-node-lifecycle-controller",
        ]
        self.start(
            "controllers", [BIN / "kube-controller-manager", *common, *accounts, *controllers]
        )
        self.start("scheduler", [BIN / "kube-scheduler", *common])
        until(
            lambda: not self.call("kubectl", "get", "sa", "default", check=False).returncode,
            "the controllers",
        )

    def add_node(self, name, gpus=0):
        labels = {"kubernetes.io/os": "linux", "kubernetes.io/hostname": name} | (
            {"nvidia.com/gpu.present": "true"} if gpus else {}
        )
        node = {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": labels},
            "spec": {"taints": [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}] if gpus else []},
            "status": {
                "capacity": {
                    "cpu": "64",
                    "memory": "256Gi",
                    "ephemeral-storage": "2Ti",
                    "pods": "110",
                    "nvidia.com/gpu": str(gpus),
                },
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        }
        self.call("kubectl", "create", "-f", "-", stdin=json.dumps(node))
        self.call("kubectl", "taint", "node", name, "node.kubernetes.io/not-ready-")

    def down(self):
        for names in (("controllers", "scheduler"), ("api",), ("etcd",)):
            self.stop(*names)
