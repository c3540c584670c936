"""What cellsight relies on in its Kafka client, and needs no broker to check."""

import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import kafka
import pytest
from kafka.errors import KafkaError
from kafka.protocol.api_header import ResponseClassRegistry
from kafka.protocol.metadata import ApiVersionsResponse, MetadataResponse

from cellsight.cluster.adapters.kafka import open_client
from cellsight.cluster.adapters.kafka_watchdog import Watchdog


def test_clients_that_start_together_can_decode_their_answers(monkeypatch):
    answer = MetadataResponse(brokers=[], cluster_id="ours", topics=[])
    message = bytes(answer.encode(version=12))
    schema = MetadataResponse._struct
    write_decoder = schema.emit_decode_from

    def slowly(*arguments, **options):
        time.sleep(0.2)
        write_decoder(*arguments, **options)

    def cluster_id(delay):
        time.sleep(delay)
        return MetadataResponse.decode(message, version=12).cluster_id

    # As in a new process, where the second client's answer comes while the first's decoder is built.
    monkeypatch.setattr(schema, "_compiled_encoders", {})
    monkeypatch.setattr(schema, "emit_decode_from", slowly)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(cluster_id, [0, 0.1])) == ["ours", "ours"]
    assert cluster_id(0) == "ours"


def test_clients_that_start_together_leave_a_living_class_for_their_answers(monkeypatch):
    register = ResponseClassRegistry.register_response_class
    second = threading.Thread(target=lambda: ApiVersionsResponse[4])

    def register_and_let_the_second_pass(answer_class):
        register(answer_class)
        if threading.current_thread() is not second:
            second.start()
            second.join(0.2)

    # As in a new process. The registry holds its classes weakly, so one that is replaced dies.
    registry = {}
    monkeypatch.setattr(ApiVersionsResponse, "_VERSIONS", {})
    monkeypatch.setattr(ResponseClassRegistry, "_response_class_registry", registry)
    monkeypatch.setattr(
        ResponseClassRegistry, "register_response_class", register_and_let_the_second_pass
    )
    ApiVersionsResponse[4]
    second.join()
    gc.collect()
    assert registry[ApiVersionsResponse.API_KEY][4] is ApiVersionsResponse[4]


def n_open_files():
    gc.collect()
    return len(list(Path("/dev/fd").iterdir()))


@pytest.mark.parametrize("kind", [kafka.KafkaAdminClient, kafka.KafkaConsumer, kafka.KafkaProducer])
def test_a_client_that_finds_no_broker_leaves_no_thread_or_socket(kind, caplog, closed_address):
    # A captured record would keep its error alive, and with it a socket.
    caplog.set_level("CRITICAL", "kafka")
    threads = set(threading.enumerate())
    n_files = n_open_files()
    with pytest.raises(KafkaError):
        open_client(kind, bootstrap_servers=closed_address, bootstrap_timeout_ms=100)
    assert set(threading.enumerate()) <= threads
    assert n_open_files() <= n_files


@pytest.mark.parametrize(
    ("looks", "is_lost"),
    [
        ("FFF", True),
        ("F.F.F", True),
        ("FF", False),
        ("FFFW", False),
        ("FFWF", False),
        ("OOOOOOFF", False),
        ("FFOF", False),
        ("F......", False),
    ],
)
def test_a_client_is_lost_once_it_keeps_failing_while_a_new_process_connects(looks, is_lost):
    """At each look, the client Fails alone, fails in an Outage, Works, or has had no use (.)."""
    verdicts = {"F": True, "O": True, "W": False, ".": None}
    now = SimpleNamespace(look="")
    client = SimpleNamespace(failing_since_asked=lambda: verdicts[now.look])
    watchdog = Watchdog({"producer": client}, connects=lambda: now.look != "O")
    for look in looks:
        now.look = look
        watchdog.look()
    assert watchdog.lost() == (["producer"] if is_lost else [])
