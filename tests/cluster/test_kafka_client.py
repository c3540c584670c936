"""What cellsight relies on in its Kafka client, and needs no broker to check."""

import gc
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kafka
import pytest
from kafka.errors import KafkaError
from kafka.protocol.metadata import MetadataResponse

from cellsight.cluster.adapters.kafka import open_client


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


def n_open_files():
    gc.collect()
    return len(list(Path("/dev/fd").iterdir()))


@pytest.mark.parametrize("kind", [kafka.KafkaAdminClient, kafka.KafkaConsumer, kafka.KafkaProducer])
def test_a_client_that_finds_no_broker_leaves_no_thread_or_socket(kind, caplog):
    # A captured record would keep its error alive, and with it a socket.
    caplog.set_level("CRITICAL", "kafka")
    # Our own port, on which nothing listens.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        threads = set(threading.enumerate())
        n_files = n_open_files()
        with pytest.raises(KafkaError):
            open_client(kind, bootstrap_servers=address, bootstrap_timeout_ms=100)
        assert set(threading.enumerate()) <= threads
        assert n_open_files() <= n_files
