"""Stands in for the kubelet: runs a pod's own command and environment as a local process."""

import base64
import json
import threading
from contextlib import contextmanager

from infra.local.stack import CELLSIGHT


class Namespace:
    def __init__(self, plane, stack, name):
        self.plane, self.stack, self.name = plane, stack, name

    def kubectl(self, *words, **options):
        return self.plane.call("kubectl", "--namespace", self.name, *words, **options)

    def get(self, *words):
        return json.loads(self.kubectl("get", *words, "--output", "json").stdout)

    def pods(self, component=None):
        selector = ["--selector", f"app.kubernetes.io/component={component}"] if component else []
        return [
            pod
            for pod in self.get("pods", *selector)["items"]
            if "deletionTimestamp" not in pod["metadata"]
        ]

    def set_status(self, pod, **status):
        self.kubectl(
            "patch",
            "pod",
            pod["metadata"]["name"],
            "--subresource",
            "status",
            "--patch",
            json.dumps({"status": status}),
        )

    def _secret(self, name):
        return {
            key: base64.b64decode(value).decode()
            for key, value in self.get("secret", name)["data"].items()
        }

    def environment(self, spec, name):
        """Its Secrets are resolved, its volumes are files, and its addresses point at the local stack."""
        container, root = spec["containers"][0], self.stack.folder / f"pod-{name}"
        for mount in container["volumeMounts"]:
            volume, files = next(v for v in spec["volumes"] if v["name"] == mount["name"]), {}
            if secret := volume.get("secret"):
                files = self._secret(secret["secretName"])
                files = (
                    {item["path"]: files[item["key"]] for item in secret["items"]}
                    if "items" in secret
                    else files
                )
            elif "configMap" in volume:
                files = self.get("configmap", volume["configMap"]["name"])["data"]
            (root / mount["mountPath"][1:]).mkdir(parents=True, exist_ok=True)
            for file, content in files.items():
                (root / mount["mountPath"][1:] / file).write_text(content)
        local = {
            "CELLSIGHT_HOST": "127.0.0.1",
            "CELLSIGHT_PORT": self.stack.port(name),
            "CELLSIGHT_METRICS_PORT": self.stack.port(f"{name}-metrics"),
            "CELLSIGHT_TRITON": self.stack.address("pod-triton"),
            "CELLSIGHT_GATEWAY": self.stack.address("pod-gateway"),
        }
        environment = {}
        for variable in container["env"]:
            value = variable.get("value")
            if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
                secret = self._secret(reference["name"])
                if reference.get("optional") and reference["key"] not in secret:
                    continue
                value = secret[reference["key"]]
            if value.startswith("/"):
                value = f"{root}{value}"
            environment[variable["name"]] = local.get(variable["name"], value)
        return environment

    def start(self, spec, name, **more):
        container = spec["containers"][0]
        assert container["command"] == ["cellsight"]
        return self.stack.start(
            name, [*CELLSIGHT, *container["args"]], self.environment(spec, name) | more
        )

    def run(self, pod, **more):
        component = pod["metadata"]["labels"]["app.kubernetes.io/component"]
        code = self.start(pod["spec"], f"pod-{component}", **more).wait()
        self.set_status(pod, phase="Failed" if code else "Succeeded")

    @contextmanager
    def running_hooks(self):
        over = threading.Event()

        def watch():
            while not over.wait(0.5):
                for pod in self.pods():
                    if (
                        pod["metadata"]["labels"]["app.kubernetes.io/component"] in ("init", "test")
                        and pod["status"]["phase"] == "Pending"
                    ):
                        self.run(pod)

        thread = threading.Thread(target=watch, daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()
