"""The real servers keep the contracts that embedded mode's parts do, in the clear and over TLS."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from threading import Event
from unittest.mock import patch

import numpy as np
import pytest

from cellsight.cluster.adapters import kafka
from cellsight.cluster.adapters.triton import IdleModels, Replicas, TritonInference, model_name
from cellsight.cluster.models import EVERYONE
from cellsight.core.errors import CellsightError, OutageError
from cellsight.models.annotator.bundle import open_annotator
from cellsight.models.detector.bundle import open_detector
from infra.local.processes import get, until
from tests.contracts import InferenceContract, StoreContract
from tests.stack.helpers import bucket_of, messages, new_bucket, paused, settings_of

IMAGES = np.ones((2, 48, 48), np.uint8)


def triton(servers, **settings):
    return TritonInference(
        settings_of(servers, **settings), lambda _: EVERYONE, bucket_of(servers).check
    )


class TestS3Store(StoreContract):
    @pytest.fixture
    def store(self, servers):
        return new_bucket(settings_of(servers))


class TestTriton(InferenceContract):
    @pytest.fixture
    def inference(self, servers):
        return triton(servers)


def test_s3_over_tls(servers):
    servers.start_minio("minio-tls", tls=True)
    endpoint = f"https://{servers.address('minio-tls')}"
    new_bucket(
        settings_of(servers, s3_endpoint=endpoint, s3_ca_file=servers.certificate)
    ).check_writes()
    with pytest.raises(OutageError):
        new_bucket(settings_of(servers, s3_endpoint=endpoint))


def test_triton_over_tls(servers):
    servers.start_triton("triton-tls", tls=True)
    address, bundle = servers.address("triton-tls"), open_annotator("atlas-human").bundle
    assert (
        len(
            triton(servers, triton=address, triton_ca_file=servers.certificate).run(
                bundle, "network.onnx", IMAGES
            )[0]
        )
        == 2
    )
    with pytest.raises(OutageError):
        Replicas(settings_of(servers, triton=address)).check()


def test_kafka_over_sasl_and_tls(servers):
    secure = {
        "kafka_servers": servers.address("kafka-tls"),
        "kafka_protocol": "SASL_SSL",
        "kafka_username": "cellsight",
        "kafka_ca_file": servers.certificate,
    }
    broker = kafka.Broker(settings_of(servers, **secure, kafka_password=servers.secret("kafka")))
    broker.publish(kafka.INBOX, "key", b"over TLS")
    broker.close()
    assert b"over TLS" in [message.value for message in messages(servers, "inbox")]
    with pytest.raises(OutageError):
        kafka.Broker(settings_of(servers, **secure, kafka_password="wrong")).check()


def test_requests_spread_over_replicas_and_a_new_one_loads_the_model(servers):
    servers.start_triton("triton-2")
    inference = triton(servers, triton=f"{servers.address('triton')},{servers.address('triton-2')}")
    bundle = open_annotator("atlas-human").bundle
    for _ in range(6):
        inference.run(bundle, "network.onnx", IMAGES)

    def n_served():
        page = get(f"http://{servers.address('triton-2-metrics')}/metrics") or ""
        return sum(map(int, re.findall(r"^nv_inference_request_success\S+ (\d+)", page, re.M)))

    # Triton counts a request only after it has answered it.
    until(lambda: n_served() >= 3, "the new replica's half of the requests", 30)
    assert n_served() == 3
    servers.kill("triton-2")
    assert all(len(inference.run(bundle, "network.onnx", IMAGES)[0]) == 2 for _ in range(2))


def test_kafka_with_a_client_certificate(servers):
    secure = {
        "kafka_servers": servers.address("kafka-mtls"),
        "kafka_protocol": "SSL",
        "kafka_ca_file": servers.certificate,
    }
    own = {"kafka_cert_file": servers.certificate, "kafka_key_file": servers.key}
    broker = kafka.Broker(settings_of(servers, **secure, **own))
    broker.check()
    broker.close()
    with pytest.raises(OutageError):
        kafka.Broker(settings_of(servers, **secure)).check()


@contextmanager
def freezing_once_found(pid):
    """Triton stops just after it has said that it is live, and so with a request in hand."""
    find = Replicas.next_live
    has_frozen = Event()
    with ExitStack() as thawing:

        def find_and_freeze(replicas):
            client = find(replicas)
            thawing.enter_context(paused([pid]))
            has_frozen.set()
            return client

        with patch.object(Replicas, "next_live", find_and_freeze):
            yield has_frozen


def test_a_request_that_outlasts_or_ends_triton_is_no_outage(servers):
    servers.start_triton("triton-2")
    detector = open_detector("c1-ht")

    def detect(**settings):
        inference = triton(servers, triton=servers.address("triton-2"), **settings)
        crop = np.zeros((1, 252, 252), np.uint8)
        return inference.run(detector, detector.manifest.networks[0], crop)

    detect()
    with (
        freezing_once_found(servers.pid("triton-2")),
        pytest.raises(CellsightError, match=r"took over 0\.5 s") as late,
    ):
        detect(triton_seconds=0.5)
    with freezing_once_found(servers.pid("triton-2")) as has_frozen, ThreadPoolExecutor(1) as pool:
        detecting = pool.submit(detect)
        assert has_frozen.wait(60)
        servers.kill("triton-2")
        with pytest.raises(CellsightError, match="died during a request") as died:
            detecting.result()
    with pytest.raises(OutageError):
        detect()
    servers.start_triton("triton-2")
    detect()
    assert not isinstance(died.value, OutageError)
    assert not isinstance(late.value, OutageError)


def test_an_idle_model_of_ours_is_unloaded_and_loaded_again_when_needed(servers):
    servers.start_triton("triton-2")
    settings = {"triton": servers.address("triton-2"), "model_idle_seconds": 0.5}
    inference, idle = triton(servers, **settings), IdleModels(settings_of(servers, **settings))
    detector = open_detector("c1-ht")
    network = detector.manifest.networks[0]
    name = model_name(EVERYONE, detector.digest, detector.manifest, network)
    server = Replicas(settings_of(servers, **settings)).next_live()
    # The same network, as a model of the institution whose Triton this is.
    inference.run(detector, network, np.zeros((1, 252, 252), np.uint8))
    config = server.get_model_config(name, as_json=True)["config"] | {"name": "theirs"}
    files = {"file:1/model.onnx": (detector.folder / network).read_bytes()}
    server.load_model("theirs", config=json.dumps(config), files=files)
    for _ in range(4):
        inference.run(detector, network, np.zeros((1, 252, 252), np.uint8))
        idle.unload()
        assert server.is_model_ready(name)
        time.sleep(0.3)
    until(lambda: idle.unload() or not server.is_model_ready(name), "the model to go")
    assert server.is_model_ready("theirs")
    assert len(inference.run(detector, network, np.zeros((1, 252, 252), np.uint8))[0]) == 1
