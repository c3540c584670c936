"""A client's connections, to the gateway and to presigned links, through the user's proxy if any."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import grpc
import urllib3

from cellsight.cluster.adapters.rpc import MESSAGE_BYTES, is_loopback
from cellsight.cluster.adapters.s3_errors import code_in, lacks_room
from cellsight.core.errors import CellsightError, OutageError

_BLOCK = 1 << 20


def proxy_for(url: str) -> str | None:
    """Choose by HTTPS_PROXY, HTTP_PROXY and NO_PROXY, in either case. Loopback is reached directly."""
    target = urlsplit(url)
    proxy = getproxies().get(target.scheme)
    if not proxy or is_loopback(target.hostname or "") or proxy_bypass(target.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def open_channel(address: str, authority: Path | None, *, tls: bool) -> Any:
    # gRPC itself reads only the lower-case variables.
    proxy = proxy_for(f"https://{address}")
    options = [
        ("grpc.max_reconnect_backoff_ms", 2000),
        ("grpc.max_receive_message_length", MESSAGE_BYTES),
        ("grpc.http_proxy", proxy) if proxy else ("grpc.enable_http_proxy", 0),
    ]
    if not tls:
        return grpc.insecure_channel(address, options)
    credentials = grpc.ssl_channel_credentials(authority.read_bytes() if authority else None)
    return grpc.secure_channel(address, credentials, options)


def _refusal(path: Path, status: int, code: str) -> CellsightError:
    if lacks_room(code):
        remedy = "Delete runs, or ask the operator for more room"
        return OutageError(path.name, f"doesn't fit into the object store ({code})", remedy)
    kind = OutageError if status >= 500 else CellsightError
    answer = f"{status} {code}".rstrip()
    return kind(path.name, f"was refused by the object store ({answer})", "Ask the operator")


class Links:
    """Sends files to presigned links, and fetches them from there."""

    def __init__(self, authority: Path | None) -> None:
        self._options: dict[str, Any] = {
            "ca_certs": authority and str(authority),
            "timeout": urllib3.Timeout(connect=10, read=300),
            "retries": False,
            "blocksize": _BLOCK,
        }
        self._pools_by_proxy: dict[str | None, urllib3.PoolManager] = {}

    def _connect(self, proxy: str | None) -> urllib3.PoolManager:
        if proxy is None:
            return urllib3.PoolManager(**self._options)
        login = urllib3.util.parse_url(proxy).auth
        headers = urllib3.make_headers(proxy_basic_auth=login and unquote(login))
        return urllib3.ProxyManager(proxy, proxy_headers=headers, **self._options)

    @contextmanager
    def _request(self, method: str, url: str, path: Path, **sending: Any) -> Iterator[Any]:
        proxy = proxy_for(url)
        if proxy not in self._pools_by_proxy:
            self._pools_by_proxy[proxy] = self._connect(proxy)
        try:
            response = self._pools_by_proxy[proxy].request(
                method, url, preload_content=False, decode_content=False, **sending
            )
            if response.status != 200:
                raise _refusal(path, response.status, code_in(response.data))
            yield response
        except urllib3.exceptions.HTTPError as error:
            # The URL is a credential, so it stays out of the message.
            cause = f"couldn't be transferred ({type(error).__name__})"
            raise OutageError(path.name, cause) from None

    def put(self, url: str, path: Path) -> None:
        headers = {"Content-Length": str(path.stat().st_size)}
        with (
            path.open("rb") as file,
            self._request("PUT", url, path, body=file, headers=headers) as response,
        ):
            response.drain_conn()

    def get(self, url: str, path: Path) -> None:
        with self._request("GET", url, path) as response, path.open("wb") as file:
            shutil.copyfileobj(response, file, _BLOCK)

    def close(self) -> None:
        for pool in self._pools_by_proxy.values():
            pool.clear()
