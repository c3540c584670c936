"""The chart against a real control plane, and the chart against the code."""

import json
import re
from pathlib import Path

import pytest
import yaml

from cellsight.client import Client
from cellsight.cluster.adapters.kafka import LANES
from cellsight.core.errors import NotFoundError
from cellsight.v1 import gateway_pb2 as api
from charts.schema import schema_text
from infra.local.kubernetes import ControlPlane
from infra.local.processes import get, until
from infra.local.stack import SERVICES
from tests import samples
from tests.stack.helpers import bucket_of
from tests.stack.pods import Namespace

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts/cellsight"
# No kubelet is there to confirm that a pod has stopped.
AT_ONCE = "--force", "--grace-period=0"


def open_crd(kind):
    """The Prometheus operator's schemas aren't at hand, so its two kinds are only admitted."""
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "monitoring.coreos.com",
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    return json.dumps(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{spec['group']}"},
            "spec": spec,
        }
    )


@pytest.fixture(scope="module")
def plane(data, tmp_path_factory):
    plane = ControlPlane(tmp_path_factory.mktemp("plane"))
    try:
        plane.up()
        for folder in (data.parent / "stack/crds").glob("*/"):
            plane.call("kubectl", "apply", "--server-side", "-f", folder)
        for kind in ("ServiceMonitor", "PrometheusRule"):
            plane.call("kubectl", "apply", "-f", "-", stdin=open_crd(kind))
        plane.add_node("cpu-0")
        plane.add_node("gpu-0", gpus=2)
        yield plane
    finally:
        plane.down()


@pytest.fixture
def space(plane, servers, request, tmp_path, monkeypatch):
    """A `restricted` namespace with the Secrets, and values that point at the local stack."""
    stack = servers
    monkeypatch.setenv("CELLSIGHT_TOKEN", stack.tokens["alpha"])
    space = Namespace(plane, stack, re.sub(r"[^a-z]+", "-", request.node.name)[-30:].strip("-"))
    space.kubectl("create", "namespace", space.name)
    space.kubectl(
        "label",
        "namespace",
        space.name,
        *(f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")),
    )
    pem = stack.certificate.read_text()
    for name, keys in {
        "s3": {"accessKey": "cellsight", "secretKey": stack.secret("minio")},
        "kafka": {"username": "cellsight", "password": stack.secret("kafka")},
        "tls": {"tls.crt": pem, "ca.crt": pem, "tls.key": stack.key.read_text()},
        "auth": {
            "labs": (stack.folder / "labs").read_text(),
            "serviceToken": stack.secret("service"),
        },
        "lab": {"token": stack.tokens["alpha"]},
    }.items():
        space.kubectl(
            "create",
            "-f",
            "-",
            stdin=json.dumps(
                {
                    "apiVersion": "v1",
                    "kind": "Secret",
                    "metadata": {"name": name},
                    "stringData": keys,
                }
            ),
        )
    values = {
        "image": {"repository": "localhost/cellsight-runtime"},
        "s3": {
            "endpoint": f"http://{stack.address('minio')}",
            "existingSecret": "s3",
            "bucket": "charted",
            "modelsBucket": "charted-models",
        },
        "kafka": {
            "servers": stack.address("kafka-tls"),
            "existingSecret": "kafka",
            "caSecret": "tls",
            "topicPrefix": "charted",
        },
        "auth": {"existingSecret": "auth", "tlsSecret": "tls"},
        "triton": {"image": "localhost/tritonserver:1"},
        "training": {"enabled": True, "image": "localhost/cellsight-training:1"},
        "autoscaling": {"prometheusAddress": "http://localhost:9090"},
        "ingress": {"enabled": True, "host": "cellsight.example.org", "tlsSecret": "tls"},
        "networkPolicy": {"egress": [{"ports": [{"port": 443}]}]},
        "test": {"existingSecret": "lab"},
    }
    (tmp_path / "values.json").write_text(json.dumps(values))
    space.values = "--values", tmp_path / "values.json"
    space.helm = lambda *words, **options: plane.call(
        "helm", "--namespace", space.name, *words, **options
    )
    yield space
    space.helm("uninstall", "sc", "--ignore-not-found")
    space.kubectl("delete", "replicasets,jobs,pods", "--all", "--ignore-not-found", *AT_ONCE)


def install(space, *words):
    with space.running_hooks():
        return space.helm("install", "sc", CHART, *space.values, *words)


@pytest.mark.parametrize("profile", ["gpu", "cpu", "keda"])
def test_a_release_lives_and_ends(space, profile):
    values = [
        *space.values,
        *([] if profile == "gpu" else ["--values", CHART / f"profiles/{profile}.yaml"]),
    ]
    space.helm("lint", "--strict", CHART, *values)
    rendered = space.helm("template", "sc", CHART, *values).stdout
    space.kubectl("apply", "--dry-run=server", "--warnings-as-errors", "-f", "-", stdin=rendered)
    with space.running_hooks():
        said = space.helm("install", "sc", CHART, *values).stderr
        said += space.helm(
            "upgrade", "sc", CHART, *values, "--set", "image.tag=next,autoscaling.mode=hpa"
        ).stderr
        assert len(space.get("hpa")["items"]) == 6
        said += space.helm("rollback", "sc", "1").stderr
    assert "warning" not in said.lower()
    assert space.get("deployment", "sc-cellsight-ingest")["spec"]["template"]["spec"]["containers"][
        0
    ]["image"].endswith(":0.3.0")
    scalers = space.get("scaledobjects")["items"]
    watched = {
        t["metadata"].get("consumerGroup") for scaler in scalers for t in scaler["spec"]["triggers"]
    }
    assert watched == (
        {None, *(f"charted.{lane}" for lane in LANES)} if profile == "keda" else set()
    )

    def placed():
        return {
            (p["metadata"]["labels"]["app.kubernetes.io/component"], p["spec"].get("nodeName"))
            for p in space.pods()
            if p["status"]["phase"] == "Pending"
        }

    expected = {(service, "cpu-0") for service in SERVICES} | {
        ("triton", "cpu-0" if profile == "cpu" else "gpu-0")
    }
    until(lambda: expected <= placed(), "every pod to be bound", 60)
    assert {component for component, node in placed() if node == "gpu-0"} <= {"triton"}
    space.helm("uninstall", "sc")
    assert not space.get("deployments,services,networkpolicies,roles")["items"]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("gateway.replica=2", "additional properties 'replica' not allowed"),
        ("stages.imaging.replicas=9", "only kafka.partitions (8)"),
        ("kafka.protocol=PLAINTEXT", "has no TLS to use it"),
        ("auth.existingSecret=", "auth.existingSecret is required"),
        ("s3.serviceAccount=with-role", "two sources of credentials"),
        ("triton.enabled=false", "triton.address is required"),
        ("triton.address=own:8001", "set triton.enabled to false"),
        ("probes.startup.timeout=5", "additional properties 'timeout' not allowed"),
        ("ingress.tlsSecret=", "ingress.enabled needs"),
    ],
)
def test_typos_and_contradictions_stop_with_a_message(space, setting, message):
    refused = space.helm("template", "sc", CHART, *space.values, "--set", setting, check=False)
    assert (refused.returncode, message in refused.stderr) == (1, True), refused.stderr


def test_the_schema_is_current_and_the_samples_are_valid(space):
    assert (CHART / "values.schema.json").read_text() == schema_text()
    space.kubectl(
        "apply", "--dry-run=server", "--warnings-as-errors", "-f", ROOT / "infra/kubernetes"
    )


def test_a_cloud_install_gets_its_role_region_certificate_nodes_and_scratch_space(space):
    """Only rendered and validated: nothing here is run, so no address is contacted."""
    settings = [
        "s3.endpoint=https://s3.eu-west-2.amazonaws.com",
        "s3.existingSecret=,s3.serviceAccount=with-role,s3.credentialsEndpoint=https://sts.invalid",
        "kafka.clientSecret=tls,gpu.nodeSelector.pool=mine,autoscaling.mode=keda",
        "training.env[0].name=HF_ENDPOINT,training.env[0].value=https://hub.invalid",
    ]
    space.kubectl("create", "serviceaccount", "with-role")
    rendered = space.helm(
        "template", "sc", CHART, *space.values, "--set", ",".join(settings)
    ).stdout
    space.kubectl("apply", "--dry-run=server", "--warnings-as-errors", "-f", "-", stdin=rendered)
    resources = list(filter(None, yaml.safe_load_all(rendered)))
    resources += [
        json.loads(r["data"]["job.json"]) for r in resources if "job.json" in r.get("data", {})
    ]
    pods = {
        resource["metadata"]["name"].removeprefix("sc-cellsight-"): resource["spec"]["template"][
            "spec"
        ]
        for resource in resources
        if resource["kind"] in ("Deployment", "Job")
    }
    assert set(pods) == {*SERVICES, "triton", "init", "training"}
    variables = {}
    for name, pod in pods.items():
        (container,) = pod["containers"]
        scratch = next(volume for volume in pod["volumes"] if volume["name"] == "scratch")
        assert (
            container["resources"]["requests"]["ephemeral-storage"]
            == scratch["emptyDir"]["sizeLimit"]
        )
        assert pod["serviceAccountName"] == "with-role"
        variables[name] = {variable["name"]: variable.get("value") for variable in container["env"]}
    assert pods["triton"]["nodeSelector"] == pods["training"]["nodeSelector"] == {"pool": "mine"}
    assert variables["triton"]["AWS_DEFAULT_REGION"] == "eu-west-2"
    assert variables["training"]["HF_ENDPOINT"] == "https://hub.invalid"
    assert variables["gateway"]["CELLSIGHT_RUNS_AT_ONCE"] == "8"
    assert variables["ingest"]["CELLSIGHT_S3_CREDENTIALS"] == "iam"
    assert variables["ingest"]["CELLSIGHT_KAFKA_KEY_FILE"] == "/etc/cellsight/kafka-client/tls.key"


def test_an_install_with_its_own_triton_and_its_own_probes(space):
    settings = [
        "triton.enabled=false,triton.image=,triton.address=own.invalid:8001",
        "autoscaling.mode=keda,autoscaling.prometheusAddress=,probes.liveness.timeoutSeconds=40",
    ]
    rendered = space.helm(
        "template", "sc", CHART, *space.values, "--set", ",".join(settings)
    ).stdout
    space.kubectl("apply", "--dry-run=server", "--warnings-as-errors", "-f", "-", stdin=rendered)
    assert "sc-cellsight-triton" not in rendered
    deployments = [r for r in yaml.safe_load_all(rendered) if r and r["kind"] == "Deployment"]
    assert len(deployments) == len(SERVICES)
    for deployment in deployments:
        (container,) = deployment["spec"]["template"]["spec"]["containers"]
        assert {"name": "CELLSIGHT_TRITON", "value": "own.invalid:8001"} in container["env"]
        assert container["livenessProbe"]["timeoutSeconds"] == 40
        # Seven services that start together on a busy node have taken up to nine minutes.
        startup = container["startupProbe"]
        assert startup["periodSeconds"] * startup["failureThreshold"] > 600
        assert startup["timeoutSeconds"] >= 5


def spec_of(space, component):
    return space.get("deployment", f"sc-cellsight-{component}")["spec"]["template"]["spec"]


def test_the_demo_runs_with_the_charts_commands_and_its_metrics_exist(space):
    stack = space.stack
    install(space, "--values", CHART / "profiles/keda.yaml")
    stack.start_triton("pod-triton", arguments=spec_of(space, "triton")["containers"][0]["args"])
    names = [f"pod-{service}" for service in SERVICES]
    for service, name in zip(SERVICES, names, strict=True):
        space.start(spec_of(space, service), name)
    stack.await_services(*names)
    with space.running_hooks():
        tested = space.helm("test", "sc", check=False)
    assert tested.returncode == 0, stack.log("pod-test").read_text()
    assert "The demo ran" in stack.log("pod-test").read_text()

    used = set(
        re.findall(r"\b(?:cellsight|nv)_[a-z_]+(?=\{)", space.helm("get", "manifest", "sc").stdout)
    )
    assert len(used) == 17

    def exported():
        pages = (
            get(f"http://{stack.address(f'{name}-metrics')}/metrics")
            for name in [*names, "pod-triton"]
        )
        return set(re.findall(r"^(\w+)[{ ]", "\n".join(pages), re.M))

    # These two have a line for a lab only once it has had to wait, as in test_sharing.py.
    by_lab = {"cellsight_queued_runs", "cellsight_refused_calls_total"}
    until(lambda: used - by_lab <= exported(), "the metrics", 40)
    alerts = [
        rule["alert"]
        for rule in space.get("prometheusrules")["items"][0]["spec"]["groups"][0]["rules"]
    ]
    assert all(alert in (ROOT / "docs/operations.md").read_text() for alert in alerts)
    assert yaml.safe_load(
        space.get("configmap", "sc-cellsight-monitoring")["data"]["cellsight.json"]
    )["panels"]


def test_training_jobs(space, plane, tmp_path):
    stack = space.stack
    install(space, "--set-string", "settings.CELLSIGHT_SWEEP_SECONDS=1")
    # A Triton pod that an earlier release made just as it was removed would hold a GPU for good.
    of_others = f"--field-selector=metadata.namespace!={space.name}"
    plane.call("kubectl", "delete", "pods", "--all-namespaces", of_others, *AT_ONCE)
    spec = spec_of(space, "gateway")
    config = plane.kubeconfig(
        "gateway", space.kubectl("create", "token", spec["serviceAccountName"]).stdout.strip()
    )
    assert "forbidden" in space.kubectl("get", "secret", "s3", user="gateway", check=False).stderr
    assert (
        space.kubectl("auth", "can-i", "create", "pods", user="gateway", check=False).stdout
        == "no\n"
    )

    def start_gateway():
        space.start(spec, "pod-gateway", KUBECONFIG=config)
        stack.await_services("pod-gateway")

    def pod_of(training, phase="Pending"):
        def find():
            return [
                p
                for p in space.pods("training")
                if training.id in p["metadata"]["name"]
                and p["status"]["phase"] == phase
                and "nodeName" in p["spec"]
            ]

        return until(find, "a bound pod", 90)[0]

    start_gateway()
    client = Client(stack.address("pod-gateway"), ca_file=stack.certificate)
    reference = samples.saved(samples.pbmc(), tmp_path / "reference.h5ad")
    flags = {"label": "label", "genes": 64, "layout": "pca", "epochs": 10}
    with pytest.raises(Exception, match="--image: extra inputs"):
        client.call(
            "SubmitTraining",
            api.SubmitTrainingRequest(
                kind="annotator", name="x", flags=json.dumps(flags | {"image": "mine"})
            ),
        )
    first = client.train("annotator", "remote", [reference], flags)
    pod = pod_of(first)
    assert pod["spec"]["nodeName"] == "gpu-0"
    # Triton has the node's other GPU.
    second, third = (client.train("annotator", "other", [reference], flags) for _ in range(2))
    until(
        lambda: "Insufficient nvidia.com/gpu" in client.training(second.id).status.message,
        "the reason",
    )
    with pytest.raises(NotFoundError):
        Client(
            stack.address("pod-gateway"), stack.tokens["beta"], stack.certificate
        ).cancel_training(second.id)
    assert client.cancel_training(third.id).status.state == api.STATE_CANCELLED
    assert third.id not in space.kubectl("get", "jobs").stdout

    # A run on the same file comes and goes, and the trainings keep their input.
    client.delete(client.submit(counts=reference).id)
    # The node's GPUs are made up, so the trainings that are to work are told that they need none.
    on_cpu = {"CELLSIGHT_REQUIRE_GPU": "false"}
    space.start(pod["spec"], "pod-training", **on_cpu)
    bucket = bucket_of(stack)
    bucket.bucket = "charted"
    until(lambda: bucket.keys(f"trainings/alpha/{first.id}/checkpoints"), "a checkpoint")
    stack.kill("pod-training", "pod-gateway")
    space.set_status(
        pod,
        phase="Failed",
        conditions=[
            {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}
        ],
    )
    start_gateway()
    assert "remote" not in [
        model.name for model in client.call("ListModels", api.ListModelsRequest()).models
    ]

    stopped = {
        "name": "training",
        "image": "",
        "imageID": "",
        "ready": False,
        "restartCount": 0,
        "state": {"terminated": {"exitCode": 2, "reason": "Error"}},
    }
    space.set_status(pod_of(second), phase="Failed", containerStatuses=[stopped])
    until(lambda: client.training(second.id).status.state == api.STATE_FAILED, "the failure")
    assert client.training(second.id).status.message == "PodFailurePolicy: Error, exit code 2"

    space.run(pod_of(first), **on_cpu)
    done = client.training(first.id)
    assert (done.status.state, done.model.name, done.model.version) == (
        api.STATE_SUCCEEDED,
        "remote",
        1,
    )
    assert "Resuming from" in stack.log("pod-training").read_text()

    without_gpu = client.train("annotator", "other", [reference], flags)
    space.run(pod_of(without_gpu), CUDA_VISIBLE_DEVICES="")
    status = client.training(without_gpu.id).status
    assert (status.state, "asked for a GPU" in status.message) == (api.STATE_FAILED, True)
