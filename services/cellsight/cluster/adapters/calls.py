"""What happens around each gRPC call: who makes it, how many they have open, and how it ends."""

import json
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import grpc
import structlog

from cellsight.cluster import telemetry
from cellsight.cluster.adapters.rpc import ERROR_PARTS, status_of
from cellsight.core.errors import CellsightError, OutageError

# Each open call takes a thread. Streams last for hours, so they may take only part of them.
MOST_CALLS = 1024
_MOST_STREAMS = 768
# gRPC refuses metadata of more than a few kilobytes.
_MESSAGE_LENGTH = 600

log = structlog.get_logger()

# From a bearer token to the lab that holds it. It raises AccessError for a stranger.
Authenticate = Callable[[str], str]


@dataclass(frozen=True)
class Caller:
    """A servicer's method gets this in place of gRPC's context."""

    lab: str
    is_connected: Callable[[], bool]


class CallLimits:
    """Counts each lab's open calls, so that no lab can take the others' threads."""

    def __init__(self, per_lab: int) -> None:
        self._per_lab = per_lab
        self._open = {"unary": Counter[str](), "stream": Counter[str]()}
        self._lock = threading.Lock()

    @contextmanager
    def slot(self, lab: str, kind: str) -> Iterator[None]:
        by_lab = self._open[kind]
        with self._lock:
            is_full = kind == "stream" and by_lab.total() >= _MOST_STREAMS
            if is_full or by_lab[lab] >= self._per_lab:
                telemetry.REFUSED_CALLS.labels(lab, kind).inc()
                raise OutageError(f"The lab {lab}", "has too many calls open")
            by_lab[lab] += 1
        try:
            with telemetry.OPEN_CALLS.labels(lab, kind).track_inprogress():
                yield
        finally:
            with self._lock:
                by_lab[lab] -= 1


def _abort(context: Any, method: str, error: CellsightError) -> None:
    status = status_of(error)
    telemetry.REQUESTS.labels(method, status.name).inc()
    parts = [part[:_MESSAGE_LENGTH] for part in error.args]
    context.set_trailing_metadata([(ERROR_PARTS, json.dumps(parts, ensure_ascii=False).encode())])
    context.abort(status, str(error)[:_MESSAGE_LENGTH])


class CallInterceptor(grpc.ServerInterceptor):  # type: ignore[misc]
    """Guards one service's methods. Health and reflection pass untouched."""

    def __init__(self, service: str, authenticate: Authenticate, limits: CallLimits) -> None:
        self._prefix = f"/{service}/"
        self._authenticate = authenticate
        self._limits = limits

    @contextmanager
    def _answering(self, method: str, kind: str, context: Any) -> Iterator[Caller]:
        """Errors become statuses here alone. An unexpected one's details stay in the log."""
        try:
            header = dict(context.invocation_metadata()).get("authorization", "")
            lab = self._authenticate(header.removeprefix("Bearer "))
            with self._limits.slot(lab, kind):
                yield Caller(lab, context.is_active)
        except CellsightError as error:
            _abort(context, method, error)
        except Exception:
            log.exception("call failed", method=method)
            hidden = CellsightError("The service", "failed unexpectedly", "Its log has the details")
            _abort(context, method, hidden)
        telemetry.REQUESTS.labels(method, "OK").inc()

    def intercept_service(self, continuation: Callable[[Any], Any], details: Any) -> Any:
        handler = continuation(details)
        if handler is None or not details.method.startswith(self._prefix):
            return handler
        method = details.method.removeprefix(self._prefix)

        def unary(request: Any, context: Any) -> Any:
            with self._answering(method, "unary", context) as caller:
                return handler.unary_unary(request, caller)

        def stream(request: Any, context: Any) -> Iterator[Any]:
            # Watches stay open for hours. A lab that has many must still be able to upload.
            kind = "stream" if method.startswith("Watch") else "unary"
            with self._answering(method, kind, context) as caller:
                yield from handler.unary_stream(request, caller)

        codec = handler.request_deserializer, handler.response_serializer
        if handler.response_streaming:
            return grpc.unary_stream_rpc_method_handler(stream, *codec)
        return grpc.unary_unary_rpc_method_handler(unary, *codec)
