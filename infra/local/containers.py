"""Runs the seven services from the built image under podman, and sends the demo through them.

Each container gets what the chart renders for its pod: user, read-only root, command, environment and
mounts. Only the addresses differ, since all of them share this machine's loopback.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import yaml

from cellsight.cluster.gateway.labs import new_token
from infra.local.processes import BIN
from infra.local.stack import SERVICES, Stack

CHART = Path(__file__).resolve().parents[2] / "charts/cellsight"
# crun fails on hybrid cgroups. A relative parent keeps the containers within the caller's limits.
_PODMAN = ["podman", "--runtime=runc", "--cgroup-manager=cgroupfs", "--events-backend=none"]
_RUN = ["run", "--rm", "--pull=never", "--network=host", "--cgroups=no-conmon"]
_RUN += ["--cgroup-parent=cellsight", "--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"]


def rendered_pods(stack):
    """Return each component's pod, by its name."""
    values = {
        "image": {"repository": "localhost/cellsight-runtime"},
        "triton": {"image": "unused"},
        "s3": {"endpoint": f"http://{stack.address('minio')}", "existingSecret": "s3"},
        "kafka": {"servers": stack.address("kafka"), "protocol": "PLAINTEXT"},
        "auth": {"existingSecret": "auth"},
        "test": {"existingSecret": "lab"},
    }
    command = [BIN / "helm", "template", "images", CHART, "--values", "-"]
    manifest = subprocess.check_output(command, input=json.dumps(values), text=True)
    pods = {}
    for resource in filter(None, yaml.safe_load_all(manifest)):
        component = resource["metadata"]["labels"]["app.kubernetes.io/component"]
        if resource["kind"] == "Pod":
            pods[component] = resource["spec"]
        elif resource["kind"] in ("Deployment", "Job"):
            pods[component] = resource["spec"]["template"]["spec"]
    return pods


def environment_of(stack, name, container, secrets):
    local = {
        "CELLSIGHT_HOST": "127.0.0.1",
        "CELLSIGHT_PORT": stack.port(name),
        "CELLSIGHT_METRICS_PORT": stack.port(f"{name}-metrics"),
        "CELLSIGHT_TRITON": stack.address("triton"),
        "CELLSIGHT_GATEWAY": stack.address("gateway"),
    }
    environment = {}
    for variable in container["env"]:
        value = variable.get("value")
        if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
            value = secrets[reference["name"]].get(reference["key"], "")
        environment[variable["name"]] = local.get(variable["name"], value)
    return environment


def volume_flags(folder, pod, secrets):
    """Make a folder for each volume, as the kubelet would fill it."""
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    for mount in pod["containers"][0]["volumeMounts"]:
        source = folder / mount["name"]
        source.mkdir(parents=True)
        source.chmod(0o777)
        if secret := volumes[mount["name"]].get("secret"):
            for item in secret["items"]:
                (source / item["path"]).write_text(secrets[secret["secretName"]][item["key"]])
        yield f"--volume={source}:{mount['mountPath']}:{'ro' if mount.get('readOnly') else 'rw'}"


def start_container(stack, name, pod, secrets):
    (container,) = pod["containers"]
    user, security = pod["securityContext"], container["securityContext"]
    environment = environment_of(stack, name, container, secrets)
    flags = [
        f"--name={stack.folder.name}-{name}",
        f"--user={user['runAsUser']}:{user['runAsGroup']}",
        f"--read-only={security['readOnlyRootFilesystem']}",
        # Kubernetes mounts nothing writable of its own accord.
        "--read-only-tmpfs=false",
        *(f"--cap-drop={capability}" for capability in security["capabilities"]["drop"]),
        "--security-opt=no-new-privileges",
        f"--entrypoint={json.dumps(container['command'])}",
        # By name only, so that no secret is on a command line.
        *(f"--env={variable}" for variable in environment),
        *volume_flags(stack.folder / f"pod-{name}", pod, secrets),
    ]
    command = [*_PODMAN, *_RUN, *flags, container["image"], *container["args"]]
    return stack.start(name, command, environment)


def main():
    token, line = new_token("demo")
    with tempfile.TemporaryDirectory(prefix="cellsight-") as folder:
        stack = Stack(folder)
        secrets = {
            "s3": {"accessKey": "cellsight", "secretKey": stack.secret("minio")},
            "auth": {"labs": line, "serviceToken": stack.secret("service")},
            "lab": {"token": token},
        }
        pods = rendered_pods(stack)

        def run_to_its_end(name):
            failed = start_container(stack, name, pods[name], secrets).wait()
            print(stack.log(name).read_text(), end="")
            if failed:
                raise SystemExit(f"The {name} container failed.")

        try:
            stack.start_kafka()
            stack.start_minio()
            run_to_its_end("init")
            stack.start_triton()
            for service in SERVICES:
                start_container(stack, service, pods[service], secrets)
            stack.await_services()
            run_to_its_end("test")
        finally:
            names = [f"{stack.folder.name}-{name}" for name in SERVICES]
            subprocess.run([*_PODMAN, "rm", "--force", "--ignore", *names], capture_output=True)
            stack.down()


if __name__ == "__main__":
    main()
