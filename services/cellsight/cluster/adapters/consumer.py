"""A Kafka consumer for handlers that take minutes, which checks that it is still in its group."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import kafka
import structlog
from kafka.errors import KafkaError
from kafka.structs import MemberState

from cellsight.cluster import telemetry
from cellsight.cluster.adapters.kafka import TIMEOUT_MS, Broker, connection, open_client, topic_of
from cellsight.cluster.retry import backoff
from cellsight.core.errors import OutageError

# kafka-python completes a rejoin only inside `poll`. One that ends between two polls is begun again,
# or leaves the heartbeats off. So polls are long enough for a join, and follow each other at once
# while one is under way.
_IDLE_POLL_MS = 1000
_BUSY_POLL_MS = 200
_BUSY_PAUSE_SECONDS = 0.5
# A rebalance waits up to one session for a dead member, so two without a place mean that it failed.
_SESSIONS_OF_PATIENCE = 2
# Every call to Kafka has a far shorter time-out, so a loop that stops this long is stuck.
_STUCK_SECONDS = 600

log = structlog.get_logger()


class _OutOfGroupError(Exception):
    """The brokers don't count this client as a member, whatever it believes itself."""


@dataclass(frozen=True)
class _InHand:
    # Its result says whether the message may be committed.
    handling: Future[bool]
    # A later client may be reading a topic that was made anew, so only this one may commit it.
    client: Any


class Consumer:
    """Hands each message to ``handle``, off its own thread, and commits it if that returns True.

    A handler that returns False ends the consumer. The Kafka client is replaced whenever it fails or
    loses its place, even in mid-task. The new one starts from the last commit, so nothing is lost.
    """

    def __init__(
        self, broker: Broker, name: str, handle: Callable[[bytes], bool], stopping: threading.Event
    ) -> None:
        self._broker = broker
        self._settings = broker.settings
        self._name = name
        self.topic = topic_of(broker.settings, name)
        self._handle = handle
        self._stopping = stopping
        self._session_seconds = self._settings.session_timeout_ms / 1000
        self._patience = _SESSIONS_OF_PATIENCE * self._session_seconds
        self._in_hand: _InHand | None = None
        self._confirmed_at = time.monotonic()
        self._n_restarts = 0
        self._polled_at: float | None = None
        telemetry.IN_GROUP.labels(self.topic).set_function(self.is_in_group)

    def is_in_group(self) -> bool:
        """Say whether the brokers have lately listed it. A new consumer gets time to join."""
        return time.monotonic() - self._confirmed_at < self._patience

    def failing_since_asked(self) -> bool:
        return not self.is_in_group()

    def is_stuck(self) -> bool:
        return self._polled_at is not None and time.monotonic() - self._polled_at > _STUCK_SECONDS

    def _connect(self) -> Any:
        session_ms = self._settings.session_timeout_ms
        return open_client(
            kafka.KafkaConsumer,
            self.topic,
            **connection(self._settings),
            group_id=self.topic,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            allow_auto_create_topics=False,
            # A broker answers at once if it has a message. Empty answers are most of an idle service's work.
            fetch_max_wait_ms=_IDLE_POLL_MS,
            metadata_max_age_ms=min(session_ms, 30_000),
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(session_ms // 4, 3000),
            max_poll_interval_ms=self._settings.max_poll_interval_ms,
        )

    @staticmethod
    def _commit(client: Any) -> None:
        """Commit every partition's position. With no message in hand, all before it are handled."""
        # If a partition has moved on to another member, that one will find the task done.
        with suppress(KafkaError):
            client.commit(timeout_ms=TIMEOUT_MS)

    def _take_message(self, client: Any, pool: ThreadPoolExecutor) -> None:
        client.resume(*client.paused())
        for (record,) in client.poll(timeout_ms=_IDLE_POLL_MS, max_records=1).values():
            self._in_hand = _InHand(pool.submit(self._handle, record.value or b""), client)

    def _attend(self, client: Any, in_hand: _InHand) -> bool:
        """Stay in the group while the handler works. Returns False if the handler gave up."""
        is_joining = client.group_metadata().state != MemberState.STABLE
        if not wait([in_hand.handling], timeout=0 if is_joining else _BUSY_PAUSE_SECONDS).done:
            client.pause(*client.assignment())
            polled = client.poll(timeout_ms=_IDLE_POLL_MS if is_joining else _BUSY_POLL_MS)
            # Partitions that a rebalance brings arrive unpaused, so what they deliver is put back.
            for partition, records in polled.items():
                client.seek(partition, records[0].offset)
            return True
        self._in_hand = None
        if not in_hand.handling.result():
            return False
        if in_hand.client is client:
            self._commit(client)
        return True

    def _confirm_membership(self, client: Any) -> None:
        membership = client.group_metadata()
        if membership.state != MemberState.STABLE:
            return
        with suppress(OutageError):
            if membership.member_id in self._broker.members(self._name):
                self._confirmed_at = time.monotonic()
                self._n_restarts = 0
                # Kafka forgets an idle group's offsets, and KEDA takes missing ones for a backlog.
                if self._in_hand is None:
                    self._commit(client)

    def _consume(self, client: Any, pool: ThreadPoolExecutor) -> None:
        # A leader that joins before it knows the partitions has to join again.
        client.partitions_for_topic(self.topic)
        connected_at = asked_at = time.monotonic()
        first_member_id = ""
        while self._in_hand or not self._stopping.is_set():
            self._polled_at = time.monotonic()
            if self._in_hand is None:
                self._take_message(client, pool)
            elif not self._attend(client, self._in_hand):
                return
            member_id = client.group_metadata().member_id
            first_member_id = first_member_id or member_id
            if member_id != first_member_id:
                # The brokers may have been wiped, and then the client's positions mean nothing.
                raise _OutOfGroupError("the group has forgotten this member")
            if time.monotonic() - asked_at > self._session_seconds / 2:
                self._confirm_membership(client)
                asked_at = time.monotonic()
            # Overloaded brokers may be slow to admit a member, and starting again would only add to that.
            patience = backoff(self._patience, self._n_restarts)
            if time.monotonic() - max(self._confirmed_at, connected_at) > patience:
                self._n_restarts += 1
                raise _OutOfGroupError("the group doesn't list this member")

    def run(self) -> None:
        """Consume until ``stopping`` is set and the message in hand is finished or given up."""
        with ThreadPoolExecutor(1) as pool:
            while not self._stopping.is_set():
                self._polled_at = time.monotonic()
                try:
                    client = self._connect()
                    try:
                        self._consume(client, pool)
                    finally:
                        client.close(autocommit=False, timeout_ms=3000)
                except Exception as error:
                    log.warning("consumer restarts", topic=self.topic, error=repr(error))
                    self._stopping.wait(self._settings.backoff_seconds)
