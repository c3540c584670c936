"""What cellsight relies on in its Kafka client, and needs no broker to check."""

import time
from concurrent.futures import ThreadPoolExecutor

from kafka.protocol.metadata import MetadataResponse

import cellsight.cluster.adapters.kafka  # noqa: F401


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
