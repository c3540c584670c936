"""The HTTP port with the metrics and the probes, since Kubernetes' gRPC probes can't use TLS."""

import sys
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import prometheus_client
import structlog

log = structlog.get_logger()


class _Handler(BaseHTTPRequestHandler):
    server: "ProbeServer"

    def do_GET(self) -> None:
        body = b""
        if self.path == "/metrics":
            status, body = 200, prometheus_client.generate_latest()
        elif self.path in self.server.probes:
            status = 200 if self.server.probes[self.path]() else 503
        else:
            status = 404
        self.send_response(status)
        self.send_header("Content-Type", prometheus_client.CONTENT_TYPE_LATEST)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class ProbeServer(ThreadingHTTPServer):
    """``probes`` says for each path whether the service passes."""

    def __init__(self, host: str, port: int, probes: Mapping[str, Callable[[], bool]]) -> None:
        super().__init__((host, port), _Handler)
        self.probes = probes

    def handle_error(self, request: Any, client_address: Any) -> None:
        # A kubelet hangs up on a probe that has timed out, and reports that itself.
        if not isinstance(sys.exception(), ConnectionError):
            log.exception("probe failed")
