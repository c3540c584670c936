"""The chart on a real kubelet. `make pods` runs these in order, in a network namespace of their own."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cellsight.client import Client
from cellsight.cluster.gateway.labs import new_token
from infra.local.containers import CHART
from infra.local.emulated import HOST, EmulatedCluster, connect_guest
from infra.local.processes import until
from infra.local.stack import SERVICES, Stack
from tests.samples import pbmc, saved
from tests.stack.helpers import assert_same, bucket_of, paused, results_of

# Emulation is some twenty times as slow as the machine.
PATIENCE = 2400
VALUES = Path(__file__).resolve().parents[2] / "infra/local/node/values.yaml"


class Servers(Stack):
    host = HOST


class Release:
    def __init__(self, cluster, servers):
        self.cluster, self.servers = cluster, servers
        self.token, self._labs = new_token("alpha")

    def kubectl(self, *words):
        return self.cluster.call("kubectl", *words).stdout

    def helm(self, *words):
        patience = f"--timeout={PATIENCE}s"
        return self.cluster.call("helm", *words, patience, seconds=2 * PATIENCE).stdout

    def install(self):
        secrets = {
            "s3": {"accessKey": "cellsight", "secretKey": self.servers.secret("minio")},
            "auth": {"labs": self._labs, "serviceToken": self.servers.secret("service")},
            "lab": {"token": self.token},
        }
        for name, keys in secrets.items():
            literals = (f"--from-literal={key}={value}" for key, value in keys.items())
            self.kubectl("create", "secret", "generic", f"cellsight-{name}", *literals)
        self.kubectl("label", "namespace/default", "pod-security.kubernetes.io/enforce=restricted")
        values = [f"--values={CHART / 'profiles/cpu.yaml'}", f"--values={VALUES}"]
        values += [f"--set=s3.endpoint=http://{self.servers.address('minio')}"]
        values += [f"--set=kafka.servers={self.servers.address('kafka')}"]
        self.helm("install", "cellsight", CHART, *values, "--wait")

    def pods(self, *components):
        """Return each pod's description by its name."""
        selector = f"--selector=app.kubernetes.io/component in ({','.join(components)})"
        listed = json.loads(self.kubectl("get", "pods", selector, "--output=json"))
        return {pod["metadata"]["name"]: pod for pod in listed["items"]}

    def save_logs(self):
        folder = self.cluster.folder / "pods"
        self.cluster.call(
            "kubectl", "cluster-info", "dump", "--output-directory", folder, check=False
        )


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    connect_guest()
    release = Release(
        EmulatedCluster(tmp_path_factory.mktemp("cluster", numbered=False)),
        Servers(tmp_path_factory.mktemp("servers", numbered=False)),
    )
    try:
        release.cluster.up()
        release.servers.start_kafka()
        release.servers.start_minio(notifies=False)
        release.install()
        yield release
    finally:
        release.save_logs()
        release.cluster.down()
        release.servers.down()


@pytest.fixture(scope="module")
def client(release):
    address = release.kubectl("get", "service/cellsight-gateway", "-o=jsonpath={.spec.clusterIP}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CELLSIGHT_GATEWAY_TLS", "false")
        client = Client(f"{address}:50051", release.token)
    yield client
    client.close()


@pytest.fixture(scope="module")
def submit(client, tmp_path_factory):
    """Starts a run that passes through every stage but that of a chip's picture."""
    counts = saved(pbmc()[:150].copy(), tmp_path_factory.mktemp("input") / "small.h5ad")
    return lambda: client.submit(counts=counts, annotator="pbmc").id


@pytest.fixture(scope="module")
def undisturbed(client, submit):
    return results_of(client, submit(), PATIENCE)


def test_helm_test_sends_the_demo_through_the_pods(release):
    assert "Succeeded" in release.helm("test", "cellsight")


def test_a_run_outlives_a_pod_that_is_deleted_in_mid_task(release, client, submit, undisturbed):
    (doomed,) = release.pods("reporting")
    bucket, run_id = bucket_of(release.servers), submit()
    folder = f"runs/alpha/{run_id}/attempts/1"

    def started_maps():
        return [key.split("/")[-2] for key in bucket.keys(folder) if "/map_cells-" in key]

    (task,) = until(started_maps, "the map's task to start", PATIENCE, pause=0.2)
    # While the store stands still, the task can't end before its pod does.
    with paused([release.servers.pid("minio")]):
        release.kubectl("delete", "pod", doomed, "--now")
    assert_same(results_of(client, run_id, PATIENCE), undisturbed)

    (successor,) = release.pods("reporting")
    log = map(json.loads, release.kubectl("logs", successor).splitlines())
    assert task in [line["task"] for line in log if line["event"] == "task done"]


def test_runs_go_on_through_an_upgrade(release, client, submit, undisturbed):
    old = set(release.pods(*SERVICES))
    run_id = submit()
    with ThreadPoolExecutor() as pool:
        change = ["--reuse-values", "--set-string=settings.CELLSIGHT_WINDOW=16"]
        upgrade = pool.submit(release.helm, "upgrade", "cellsight", CHART, *change, "--wait")
        # One run follows another until the last old pod has gone, so each is replaced during a run.
        while True:
            assert_same(results_of(client, run_id, PATIENCE), undisturbed)
            if upgrade.done() and (upgrade.exception() or old.isdisjoint(release.pods(*SERVICES))):
                break
            run_id = submit()
        upgrade.result()
    assert len(release.pods(*SERVICES)) == len(SERVICES)


def test_no_container_was_restarted_and_all_stop_well_within_their_grace(release):
    pods = release.pods(*SERVICES, "triton")
    restarts = {
        name: pod["status"]["containerStatuses"][0]["restartCount"] for name, pod in pods.items()
    }
    assert restarts == dict.fromkeys(pods, 0)
    release.helm("uninstall", "cellsight")
    until(lambda: not release.pods(*SERVICES, "triton"), "the pods to stop", 300, pause=3)
