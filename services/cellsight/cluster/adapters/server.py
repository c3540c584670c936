"""What every service has: gRPC with health and reflection, metrics, probes and a graceful stop."""

import signal
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import grpc
import structlog
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from cellsight.cluster import telemetry
from cellsight.cluster.adapters.calls import MOST_CALLS, Authenticate, CallInterceptor, CallLimits
from cellsight.cluster.adapters.consumer import Consumer
from cellsight.cluster.adapters.kafka import Broker
from cellsight.cluster.adapters.kafka_watchdog import Watchdog, Watched, new_process_connects
from cellsight.cluster.adapters.probes import ProbeServer
from cellsight.cluster.adapters.rpc import MESSAGE_BYTES
from cellsight.cluster.chores import repeat
from cellsight.cluster.settings import ClusterSettings
from cellsight.core.errors import CellsightError, InputError, OutageError

# The names of the store's two checks, which come before any work starts.
STORE, STORE_WRITES = "store", "store-writes"
_CHECK_SECONDS = 3

log = structlog.get_logger()


@dataclass(frozen=True)
class Service:
    # Its full name in the protos.
    name: str
    # Adds its servicer to a gRPC server.
    register: Callable[[Any], None]
    authenticate: Authenticate
    broker: Broker
    # By dependency. Each raises OutageError while that is away.
    checks: Mapping[str, Callable[[], None]]
    consumers: Sequence[Consumer]
    # Each gets a thread, and returns when the server's `stopping` is set.
    chores: Sequence[Callable[[], None]]
    # The dependencies without which it is still ready. Only their metric shows that they are away.
    does_without: Collection[str] = ()


def _renewing_credentials(key_file: Path, certificate_file: Path) -> Any:
    """The files are read for each new connection, so a renewed certificate needs no restart."""

    def read() -> Any:
        pair = key_file.read_bytes(), certificate_file.read_bytes()
        return grpc.ssl_server_certificate_configuration([pair])

    return grpc.dynamic_ssl_server_credentials(read(), read)


def _watchdog(service: Service) -> Watchdog:
    broker = service.broker
    clients: dict[str, Watched] = {"admin": broker.admin, "producer": broker.producer}
    clients |= {consumer.topic: consumer for consumer in service.consumers}
    return Watchdog(clients, partial(new_process_connects, broker.settings))


class Server:
    def __init__(self, settings: ClusterSettings, service: Service, stopping: threading.Event):
        self._settings = settings
        self._service = service
        self._stopping = stopping
        self._health = health.HealthServicer()
        self._watchdog = _watchdog(service)
        self._is_ready = False
        self._down: set[str] = set()

    def _grpc_server(self) -> Any:
        settings, service = self._settings, self._service
        limits = CallLimits(settings.calls_per_lab)
        server = grpc.server(
            ThreadPoolExecutor(MOST_CALLS),
            interceptors=[CallInterceptor(service.name, service.authenticate, limits)],
            options=[("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", MESSAGE_BYTES)],
            maximum_concurrent_rpcs=MOST_CALLS,
        )
        service.register(server)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        names = [service.name, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, server)
        address = f"{settings.host}:{settings.port}"
        if settings.tls_cert_file and settings.tls_key_file:
            credentials = _renewing_credentials(settings.tls_key_file, settings.tls_cert_file)
            server.add_secure_port(address, credentials)
        elif settings.tls_cert_file or settings.tls_key_file:
            raise InputError(
                "CELLSIGHT_TLS_CERT_FILE", "and CELLSIGHT_TLS_KEY_FILE go together", "Set both"
            )
        else:
            server.add_insecure_port(address)
        return server

    def _answers(self, dependency: str) -> bool:
        try:
            self._service.checks[dependency]()
        except OutageError as error:
            if dependency not in self._down:
                log.warning("dependency down", dependency=dependency, error=str(error))
            self._down.add(dependency)
        else:
            self._down.discard(dependency)
        is_up = dependency not in self._down
        telemetry.DEPENDENCY_UP.labels(dependency).set(is_up)
        return is_up

    def _can_work(self, dependencies: Collection[str]) -> bool:
        # Every check runs, even after one has failed, since each sets a metric.
        away = [dependency for dependency in dependencies if not self._answers(dependency)]
        return all(dependency in self._service.does_without for dependency in away)

    def _set_ready(self, is_ready: bool) -> None:
        states = health_pb2.HealthCheckResponse
        for name in ("", self._service.name):
            self._health.set(name, states.SERVING if is_ready else states.NOT_SERVING)
        self._is_ready = is_ready

    def _is_live(self) -> bool:
        is_stuck = any(consumer.is_stuck() for consumer in self._service.consumers)
        return not is_stuck and not self._watchdog.lost()

    def _supervise(self, threads: Sequence[threading.Thread]) -> None:
        service = self._service
        while not self._stopping.is_set():
            can_work = self._can_work(service.checks)
            in_groups = all(consumer.is_in_group() for consumer in service.consumers)
            self._set_ready(can_work and in_groups)
            if not all(thread.is_alive() for thread in threads) and not self._stopping.is_set():
                raise CellsightError(
                    "The service", "lost one of its threads", "Its log has the details"
                )
            self._stopping.wait(_CHECK_SECONDS if self._is_ready else 1)

    def serve(self) -> None:
        """Serve until SIGTERM, and then finish the work in hand."""
        settings, service = self._settings, self._service
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self._stopping.set())
        self._set_ready(False)
        server = self._grpc_server()
        probes = {"/livez": self._is_live, "/readyz": lambda: self._is_ready}
        http = ProbeServer(settings.host, settings.metrics_port, probes)
        threading.Thread(target=http.serve_forever, daemon=True).start()
        server.start()
        watching = partial(repeat, self._watchdog.look, settings.watchdog_seconds, self._stopping)
        jobs: list[Callable[[], None]] = [watching, *service.chores]
        jobs += [consumer.run for consumer in service.consumers]
        threads = [threading.Thread(target=job, daemon=True) for job in jobs]
        try:
            while not self._can_work([STORE, STORE_WRITES]):
                if self._stopping.wait(1):
                    break
            for thread in threads:
                thread.start()
            log.info("started", port=settings.port)
            self._supervise(threads)
        finally:
            self._stopping.set()
            self._set_ready(False)
            stopped = server.stop(settings.grace_seconds + 5)
        for thread in threads:
            thread.join()
        stopped.wait()
        log.info("stopped")
