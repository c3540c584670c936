"""Inference on Triton, which serves the same ONNX files from a bucket."""

import re
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

import grpc
import numpy as np
import structlog
from tritonclient import grpc as triton
from tritonclient.utils import InferenceServerException

from cellsight.cluster.settings import ClusterSettings
from cellsight.core.arrays import Array
from cellsight.core.errors import CellsightError, OutageError
from cellsight.core.inference import Networks
from cellsight.models.format import Manifest

_REQUEST_BYTES = 16_000_000
_RESOLVE_SECONDS = 10
_PROBE_SECONDS = 5
_CHANNEL_OPTIONS = [
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    # A replica that is back should be used within seconds, not gRPC's two minutes.
    ("grpc.max_reconnect_backoff_ms", 2000),
    # Otherwise a new client would inherit the old one's wait before it reconnects.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
]
# What `model_name` gives.
_OWN_MODEL = re.compile(r"[\w-]+--[0-9a-f]{24}--\d+")
# By `Manifest.network_input`: that input's type, and the network's outputs.
SIGNATURES = {
    "crops": ("UINT8", ["boxes", "scores"]),
    "images": ("UINT8", ["logits"]),
    "expression": ("FP32", ["logits"]),
}

log = structlog.get_logger()


def model_name(owner: str, digest: str, manifest: Manifest, network: str) -> str:
    """Labs share no model on Triton, not even one with the same content."""
    return f"{owner}--{digest[:24]}--{manifest.networks.index(network)}"


def most_rows(manifest: Manifest) -> int:
    """Leave room to batch several workers' requests, unless the network takes one row at a time."""
    return 1 if manifest.batch_size == 1 else min(4 * manifest.batch_size, 4096)


def _is_live(client: Any) -> bool:
    try:
        return bool(client.is_server_live(client_timeout=_PROBE_SECONDS))
    except InferenceServerException:
        return False


def _timed_out(error: Any) -> bool:
    return bool(error.status() == str(grpc.StatusCode.DEADLINE_EXCEEDED))


class Replicas:
    """It keeps a client for every address of the server's names.

    gRPC would keep one connection and so use one replica. Holding one for each address also means that
    a request to load a model goes to the replica that lacked it.
    """

    def __init__(self, settings: ClusterSettings) -> None:
        self._settings = settings
        self._clients: dict[str, Any] = {}
        self._resolved_at = -float("inf")
        self._turns = count()

    def _connect(self, address: str, host: str) -> Any:
        authority = self._settings.triton_ca_file
        if authority is None:
            return triton.InferenceServerClient(address, channel_args=_CHANNEL_OPTIONS)
        options = [*_CHANNEL_OPTIONS, ("grpc.ssl_target_name_override", host)]
        return triton.InferenceServerClient(
            address, ssl=True, root_certificates=str(authority), channel_args=options
        )

    def _hosts_by_address(self) -> dict[str, str]:
        hosts = {}
        for name in self._settings.triton.split(","):
            host, _, port = name.strip().rpartition(":")
            with suppress(socket.gaierror):
                for family, *_, (ip, *_) in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM):
                    hosts[f"[{ip}]:{port}" if family == socket.AF_INET6 else f"{ip}:{port}"] = host
        return hosts

    def by_address(self) -> dict[str, Any]:
        if time.monotonic() - self._resolved_at > _RESOLVE_SECONDS:
            self._clients = {
                address: self._clients.get(address) or self._connect(address, host)
                for address, host in sorted(self._hosts_by_address().items())
            }
            self._resolved_at = time.monotonic()
        return self._clients

    def next_live(self) -> Any:
        """Return the client of a replica that has just answered. Replicas take turns."""
        clients = list(self.by_address().values())
        first = next(self._turns) % max(len(clients), 1)
        for client in clients[first:] + clients[:first]:
            if _is_live(client):
                return client
        # New clients read the authority's file again, which may have been renewed.
        self._clients = {}
        self._resolved_at = -float("inf")
        raise OutageError("Triton", "doesn't answer")

    def check(self) -> None:
        self.next_live()


class TritonInference:
    """A replica that is away is an outage, and is waited for.

    One that dies or times out with a request in hand may have done so because of that request. So
    that is a failure of the task, which costs an attempt, and no other replica is tried with it.
    """

    def __init__(
        self,
        settings: ClusterSettings,
        owner_of: Callable[[Networks], str],
        check_store: Callable[[], None],
    ) -> None:
        self._replicas = Replicas(settings)
        self._seconds = settings.triton_seconds
        self._owner_of = owner_of
        self._check_store = check_store

    def _load(self, client: Any, name: str) -> None:
        try:
            client.load_model(name, client_timeout=self._seconds)
        except InferenceServerException:
            # Triton reads its models from the store, whose outage is no fault of the model.
            self._check_store()
            raise

    def _request(self, client: Any, name: str, tensor: Any) -> Any:
        try:
            return client.infer(name, [tensor], client_timeout=self._seconds)
        except InferenceServerException as error:
            if _timed_out(error):
                raise
        # The model wasn't loaded then, though another worker may have loaded it since.
        if not client.is_model_ready(name, client_timeout=self._seconds):
            self._load(client, name)
        return client.infer(name, [tensor], client_timeout=self._seconds)

    def _infer(self, name: str, input_name: str, rows: Array) -> list[Array]:
        input_type, output_names = SIGNATURES[input_name]
        tensor = triton.InferInput(input_name, rows.shape, input_type).set_data_from_numpy(rows)
        client = self._replicas.next_live()
        try:
            result = self._request(client, name, tensor)
        except InferenceServerException as error:
            log.warning("inference failed", model=name, error=str(error))
            if _timed_out(error):
                cause = f"took over {self._seconds:g} s for a request"
            elif _is_live(client):
                cause = "refused a request"
            else:
                cause = "died during a request"
            raise CellsightError("Triton", cause, "See its log") from None
        return [result.as_numpy(output) for output in output_names]

    def run(self, bundle: Networks, network: str, rows: Array) -> list[Array]:
        manifest = bundle.manifest
        name = model_name(self._owner_of(bundle), bundle.digest, manifest, network)
        most = max(min(most_rows(manifest), _REQUEST_BYTES // rows[0].nbytes), 1)
        parts = [
            self._infer(name, manifest.network_input, rows[i : i + most])
            for i in range(0, len(rows), most)
        ]
        return [np.concatenate(output) for output in zip(*parts, strict=True)]


@dataclass(frozen=True)
class _Use:
    n_inferences: int
    unchanged_since: float


class IdleModels:
    """Triton keeps every model that it has loaded. A worker that misses one loads it again.

    An institution's own Triton may serve other models too, which are left alone.
    """

    def __init__(self, settings: ClusterSettings) -> None:
        self._replicas = Replicas(settings)
        self._idle_seconds = settings.model_idle_seconds
        self._uses: dict[tuple[str, str], _Use] = {}

    def unload(self) -> None:
        earlier, self._uses = self._uses, {}
        for address, client in self._replicas.by_address().items():
            # A replica that is away is the stages' to report.
            with suppress(InferenceServerException):
                statistics = client.get_inference_statistics(client_timeout=_PROBE_SECONDS)
                own = (m for m in statistics.model_stats if _OWN_MODEL.fullmatch(m.name))
                for model in own:
                    use = earlier.get((address, model.name))
                    if use is None or use.n_inferences != model.inference_count:
                        use = _Use(model.inference_count, time.monotonic())
                    if time.monotonic() - use.unchanged_since > self._idle_seconds:
                        client.unload_model(model.name, client_timeout=_PROBE_SECONDS)
                        log.info("model unloaded", model=model.name, replica=address)
                    else:
                        self._uses[address, model.name] = use
