"""Tells a Kafka outage from a process whose own clients can no longer work.

A client that fails is replaced. But all clients of a process share the library's caches, so a fault
there fails every replacement too, and only a restart mends it.
"""

import multiprocessing
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from typing import Protocol

import structlog

from cellsight.cluster import telemetry
from cellsight.cluster.adapters.kafka import Broker
from cellsight.cluster.settings import ClusterSettings
from cellsight.core.errors import OutageError

# After an outage, a sound client may be seen failing once or twice more before it has caught up.
_STRIKES = 3

log = structlog.get_logger()


class Watched(Protocol):
    def failing_since_asked(self) -> bool | None:
        """Say whether the client's latest use failed, or None if it has had no use since the last call."""


def _connects(settings: ClusterSettings) -> bool:
    telemetry.log_as_json("kafka-trial")
    broker = Broker(settings)
    try:
        broker.check()
    except OutageError:
        return False
    finally:
        broker.close()
    return True


def new_process_connects(settings: ClusterSettings) -> bool:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_connects, settings).result()


class Watchdog:
    """A client gets a strike for each look at which it fails while a new process connects."""

    def __init__(self, clients: Mapping[str, Watched], connects: Callable[[], bool]) -> None:
        self._clients = clients
        self._connects = connects
        self._strikes: Counter[str] = Counter()

    def look(self) -> None:
        verdicts = {name: client.failing_since_asked() for name, client in self._clients.items()}
        failing = [name for name, is_failing in verdicts.items() if is_failing]
        working = [name for name, is_failing in verdicts.items() if is_failing is False]
        if failing and not self._connects():
            self._strikes = Counter()
            return
        # A new counter takes the old one's place, since a probe reads it on another thread.
        kept = {name: n for name, n in self._strikes.items() if name not in working}
        self._strikes = Counter(kept) + Counter(failing)
        if lost := self.lost():
            log.error("kafka client lost", clients=lost)

    def lost(self) -> list[str]:
        """Return the names of the clients that only a restart will mend."""
        return [name for name, n_strikes in self._strikes.items() if n_strikes >= _STRIKES]
