"""Kafka: the topics, publishing, and what the brokers know of each topic's consumers."""

import random
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

import kafka
from kafka.errors import KafkaError
from kafka.net.compat import KafkaNetClient
from kafka.protocol.api_message import VersionSubscriptable
from kafka.protocol.schemas import StructField

from cellsight.cluster.settings import ClusterSettings
from cellsight.core.errors import OutageError
from cellsight.runs.kinds import STAGES

EVENTS, INBOX, DEAD_LETTERS = "events", "inbox", "dead-letters"
# Stages whose tasks can span a whole large sample, which get a second topic for those.
WITH_LARGE_LANE = ("ingest", "expression", "annotation", "reporting")
TIMEOUT_MS = 10_000
_INIT = "Run `cellsight cluster init`"


def _one_thread_at_a_time(owner: type, method: str) -> None:
    find_or_build = getattr(owner, method)
    lock = threading.RLock()

    def in_turn(*arguments: Any, **options: Any) -> Any:
        with lock:
            return find_or_build(*arguments, **options)

    setattr(owner, method, in_turn)


# kafka-python 3.0.13 builds each answer's class and decoder on first use, in state that all threads
# share. Two clients that start together can so leave a broken one in its caches, and then no client of
# that process ever connects again.
_one_thread_at_a_time(VersionSubscriptable, "__getitem__")
_one_thread_at_a_time(StructField, "compiled_decode_from")


def lanes_of(stage: str) -> list[str]:
    return [stage, f"{stage}.large"] if stage in WITH_LARGE_LANE else [stage]


LANES = [lane for stage in STAGES for lane in lanes_of(stage)]


def topic_of(settings: ClusterSettings, name: str) -> str:
    """Return a topic's full name, which is its consumer group's too."""
    return f"{settings.topic_prefix}.{name}"


def connection(settings: ClusterSettings) -> dict[str, Any]:
    options: dict[str, Any] = {
        "bootstrap_servers": settings.kafka_servers.split(","),
        "security_protocol": settings.kafka_protocol,
        "ssl_cafile": settings.kafka_ca_file and str(settings.kafka_ca_file),
        "ssl_certfile": settings.kafka_cert_file and str(settings.kafka_cert_file),
        "ssl_keyfile": settings.kafka_key_file and str(settings.kafka_key_file),
        "bootstrap_timeout_ms": TIMEOUT_MS,
        "reconnect_backoff_max_ms": 2000,
    }
    if settings.kafka_protocol.startswith("SASL"):
        options["sasl_mechanism"] = settings.kafka_mechanism
        options["sasl_plain_username"] = settings.kafka_username
        options["sasl_plain_password"] = settings.kafka_password.get_secret_value()
    return options


def open_client(kind: Callable[..., Any], *topics: str, **options: Any) -> Any:
    """Open a producer, a consumer or an admin client.

    One that finds no broker never closes its thread and sockets, which a long outage would pile up.
    """
    with ExitStack() as on_failure:

        def network(**settings: Any) -> Any:
            made = KafkaNetClient(**settings)
            on_failure.callback(made.close)
            return made

        client = kind(*topics, **options, kafka_client=network)
        on_failure.pop_all()
    return client


@dataclass(frozen=True)
class Offsets:
    """For each partition of a topic, this holds its group's next offset, and the end."""

    committed: Mapping[int, int]
    end: Mapping[int, int]

    @property
    def backlog(self) -> int:
        """Count the messages that the topic holds and its group hasn't committed."""
        return sum(max(end - self.committed[partition], 0) for partition, end in self.end.items())

    def has_passed(self, earlier: "Offsets") -> bool:
        """Say whether each message that was queued then has been handled since, or is gone."""
        return all(
            self.committed[partition] >= min(end, earlier.end.get(partition, 0))
            for partition, end in self.end.items()
        )


class _Reconnecting:
    """Its client is made on first use, and again after it has failed.

    Each new one reads the certificates afresh, so renewed ones need no restart.
    """

    def __init__(self, make: Callable[[], Any], close: Callable[[Any], None]) -> None:
        self._make = make
        self._close = close
        self._client: Any = None
        self._lock = threading.Lock()
        self._is_failing: bool | None = None

    @contextmanager
    def __call__(self) -> Iterator[Any]:
        client = None
        try:
            with self._lock:
                if self._client is None:
                    self._client = self._make()
                client = self._client
            yield client
        except (KafkaError, OSError) as error:
            self._is_failing = True
            if client is not None and client is self._client:
                self.close()
            raise OutageError("Kafka", f"doesn't answer ({type(error).__name__})") from None
        self._is_failing = False

    def failing_since_asked(self) -> bool | None:
        is_failing, self._is_failing = self._is_failing, None
        return is_failing

    def close(self) -> None:
        with self._lock:
            client, self._client = self._client, None
        if client is not None:
            with suppress(KafkaError):
                self._close(client)


class Broker:
    def __init__(self, settings: ClusterSettings) -> None:
        self.settings = settings
        options = connection(settings)
        limits = {
            "max_block_ms": TIMEOUT_MS,
            "request_timeout_ms": TIMEOUT_MS,
            "delivery_timeout_ms": 2 * TIMEOUT_MS,
        }
        self._turns: dict[str, Iterator[int]] = defaultdict(lambda: count(random.randrange(1000)))
        self.producer = _Reconnecting(
            lambda: open_client(
                kafka.KafkaProducer,
                **options,
                **limits,
                enable_idempotence=True,
                allow_auto_create_topics=False,
            ),
            lambda producer: producer.close(timeout=1),
        )
        self.admin = _Reconnecting(
            lambda: open_client(kafka.KafkaAdminClient, **options, request_timeout_ms=TIMEOUT_MS),
            lambda admin: admin.close(),
        )

    def publish(
        self,
        name: str,
        key: str,
        value: bytes,
        *,
        partition: int | None = None,
        headers: Sequence[tuple[str, bytes]] = (),
    ) -> None:
        """Returns once the brokers have it. A topic's partitions take turns, so replicas share evenly."""
        topic = topic_of(self.settings, name)
        with self.producer() as producer:
            turn = next(self._turns[name]) if partition is None else partition
            partition = turn % len(producer.partitions_for(topic))
            sent = producer.send(topic, value, key.encode(), list(headers), partition)
            sent.get(timeout=3 * TIMEOUT_MS / 1000)

    def check(self) -> None:
        with self.admin() as admin:
            if topic_of(self.settings, DEAD_LETTERS) not in admin.list_topics():
                raise OutageError("Kafka", "lacks cellsight's topics", _INIT)

    def _partitions(self, topic: str) -> list[Any]:
        with self.admin() as admin:
            (found,) = admin.describe_topics([topic])
        return [kafka.TopicPartition(topic, p["partition_index"]) for p in found["partitions"]]

    def offsets(self, name: str) -> Offsets:
        topic = topic_of(self.settings, name)
        partitions = self._partitions(topic)
        if not partitions:
            raise OutageError("Kafka", f"lacks the topic {topic}", _INIT)
        with self.admin() as admin:
            first = admin.list_partition_offsets(
                dict.fromkeys(partitions, kafka.OffsetSpec.EARLIEST)
            )
            last = admin.list_partition_offsets(dict.fromkeys(partitions, kafka.OffsetSpec.LATEST))
            committed = {p: at.offset for p, at in admin.list_group_offsets(topic)[topic].items()}
        return Offsets(
            committed={p.partition: max(committed.get(p, 0), first[p].offset) for p in partitions},
            end={p.partition: last[p].offset for p in partitions},
        )

    def members(self, name: str) -> set[str]:
        """Return the ids of a topic's consumers, or none unless they cover all of its partitions."""
        topic = topic_of(self.settings, name)
        with self.admin() as admin:
            members = admin.describe_groups([topic])[topic]["members"]
        assignments = [member["member_assignment"] for member in members]
        n_assigned = sum(
            len(share["partitions"])
            for assignment in filter(None, assignments)
            for share in assignment["assigned_partitions"]
        )
        if n_assigned != len(self._partitions(topic)):
            return set()
        return {member["member_id"] for member in members}

    def close(self) -> None:
        self.producer.close()
        self.admin.close()
