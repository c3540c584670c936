"""The store in a bucket of MinIO or any other S3 service."""

import shutil
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit

import urllib3
from minio import Minio
from minio.deleteobjects import DeleteObject
from minio.error import InvalidResponseError, S3Error, ServerError
from minio.helpers import BaseURL

from cellsight.cluster.adapters.s3_credentials import credentials_of
from cellsight.cluster.adapters.s3_errors import WriteRefusedError, code_in, refusal
from cellsight.cluster.settings import ClusterSettings
from cellsight.core.errors import CellsightError, InputError, OutageError
from cellsight.v1.tasks_pb2 import PinnedFile

_LINK_LIFE = timedelta(hours=12)
_LARGEST_SINGLE_PUT = 4 << 30
_BLOCK = 1 << 20
_PROBE_SECONDS = 5
# S3 answers 500 and 503 to slow its clients down, and these are the SDK's own retries for that. One
# more try after a broken connection covers one that the server closed while it lay idle.
_RETRIES = urllib3.Retry(
    total=5,
    connect=1,
    read=1,
    other=1,
    backoff_factor=0.2,
    status_forcelist=(500, 502, 503, 504),
    allowed_methods=None,
    raise_on_status=False,
)


class ChangedError(Exception):
    """The object is gone, or is no longer the version that was asked for."""


@dataclass(frozen=True)
class StoredObject:
    key: str
    size: int
    # The ETag.
    version: str
    modified: datetime

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def folder(self) -> str:
        return self.key.rpartition("/")[0]

    @property
    def age(self) -> timedelta:
        return datetime.now(UTC) - self.modified


def _stored(found: Any) -> StoredObject:
    return StoredObject(found.object_name, found.size, found.etag, found.last_modified)


def _with_scheme(endpoint: str) -> str:
    return endpoint if "//" in endpoint else f"https://{endpoint}"


def region_of(endpoint: str, otherwise: str) -> str:
    """An AWS endpoint's own region wins. Given any other, the SDK would go to that one's host."""
    return BaseURL(_with_scheme(endpoint), None).region or otherwise


class S3Store:
    def __init__(self, settings: ClusterSettings, bucket: str) -> None:
        self.bucket = bucket
        authority = settings.s3_ca_file and str(settings.s3_ca_file)
        self._http = urllib3.PoolManager(
            maxsize=32,
            timeout=urllib3.Timeout(connect=5, read=120),
            retries=_RETRIES,
            ca_certs=authority,
            blocksize=_BLOCK,
        )
        credentials = credentials_of(settings)
        region = region_of(settings.s3_endpoint, settings.s3_region)

        def client(endpoint: str, http: urllib3.PoolManager) -> Minio:
            url = urlsplit(_with_scheme(endpoint))
            return Minio(
                endpoint=url.netloc,
                credentials=credentials,
                secure=url.scheme == "https",
                region=region,
                http_client=http,
            )

        self.client = client(settings.s3_endpoint, self._http)
        self._public = client(settings.s3_public_endpoint or settings.s3_endpoint, self._http)
        self._impatient = urllib3.PoolManager(
            timeout=_PROBE_SECONDS, retries=_RETRIES.new(total=1), ca_certs=authority
        )
        self._prober = client(settings.s3_endpoint, self._impatient)
        self._write_check_seconds = settings.write_check_seconds
        self._next_write_check = 0.0
        self._honours_conditions = False
        self._owed_markers: set[str] = set()

    @contextmanager
    def reached(self, *, writing: bool = False) -> Iterator[None]:
        """No detail of a failed request is kept, as its URL may hold a signature."""
        try:
            yield
        except (
            urllib3.exceptions.HTTPError,
            ConnectionError,
            ServerError,
            InvalidResponseError,
        ) as error:
            raise OutageError(
                "The object store", f"doesn't answer ({type(error).__name__})"
            ) from None
        except S3Error as error:
            status = error.response.status
            raise refusal(self.bucket, status, str(error.code), of_write=writing) from None

    def _put(
        self,
        key: str,
        body: bytes | IO[bytes],
        size: int,
        *,
        if_absent: bool = False,
        http: urllib3.PoolManager | None = None,
    ) -> bool:
        headers = {"Content-Length": str(size)} | ({"If-None-Match": "*"} if if_absent else {})
        # The SDK can't send conditions, and hashes each body twice. A presigned PUT does neither.
        with self.reached():
            url = self.client.presigned_put_object(self.bucket, key, _LINK_LIFE)
            response = (http or self._http).request("PUT", url, body=body, headers=headers)
        if response.status not in (200, 412):
            raise refusal(self.bucket, response.status, code_in(response.data), of_write=True)
        return response.status == 200

    @contextmanager
    def _get(self, key: str, version: str = "") -> Iterator[Any]:
        with self.reached():
            try:
                headers: Any = {"If-Match": f'"{version}"'} if version else None
                response = self.client.get_object(self.bucket, key, request_headers=headers)
            except S3Error as error:
                if error.code in ("NoSuchKey", "PreconditionFailed"):
                    raise ChangedError(key) from None
                # A pinned file may have been archived, or locked with its lab's own key.
                if version and error.code in ("InvalidObjectState", "AccessDenied"):
                    # If the whole bucket refuses us, this raises an outage instead.
                    self.check()
                    cause = f"can't be read from the bucket ({error.code})"
                    remedy = "Restore it, or upload it again"
                    raise InputError(key.rpartition("/")[2], cause, remedy) from None
                raise
            try:
                yield response
            finally:
                response.close()
                response.release_conn()

    def read(self, key: str) -> bytes | None:
        try:
            with self._get(key) as response:
                return bytes(response.read())
        except ChangedError:
            return None

    def write(self, key: str, content: bytes) -> None:
        self._put(key, content, len(content))

    def create(self, key: str, content: bytes) -> bool:
        return self._put(key, content, len(content), if_absent=True)

    def mark(self, key: str) -> None:
        """Write an empty marker now or, if that is refused, once `check_writes` next passes.

        It is for the work that makes room in a full store, which can't wait for room.
        """
        try:
            self.write(key, b"")
        except WriteRefusedError:
            self._owed_markers.add(key)
            self._next_write_check = 0.0

    def blocks(self, key: str, version: str) -> Iterator[bytes]:
        """Yield one version's content, a block at a time."""
        with self._get(key, version) as response:
            yield from response.stream(_BLOCK, decode_content=False)

    def objects(self, prefix: str, after: str = "") -> Iterator[StoredObject]:
        """Yield the objects whose keys start with ``prefix``, in order. Each thousand costs a request."""
        with self.reached():
            for found in self.client.list_objects(
                self.bucket, prefix, recursive=True, start_after=after or None
            ):
                if not found.is_dir:
                    yield _stored(found)

    def children(self, folder: str) -> tuple[list[StoredObject], list[str]]:
        """Return the objects directly in a folder, and the keys of the folders in it."""
        with self.reached():
            found = list(self.client.list_objects(self.bucket, f"{folder}/"))
        files = [_stored(child) for child in found if not child.is_dir]
        folders = [str(child.object_name).removesuffix("/") for child in found if child.is_dir]
        return files, [key for key in folders if key != folder]

    def listing(self, prefix: str, after: str = "", most: int | None = None) -> list[PinnedFile]:
        """Return the first ``most`` of `objects`, each with its whole key as its path."""
        return [
            PinnedFile(path=found.key, size=found.size, version=found.version)
            for found in islice(self.objects(prefix, after), most)
        ]

    def keys(self, prefix: str) -> list[str]:
        return [found.key for found in self.objects(f"{prefix}/")]

    def remove(self, key: str) -> None:
        """Remove just this key, in one request."""
        with self.reached():
            self.client.remove_object(self.bucket, key)

    def remove_all(self, keys: Sequence[str]) -> None:
        with self.reached():
            failures = list(self.client.remove_objects(self.bucket, map(DeleteObject, keys)))
        if failures:
            raise OutageError(f"The bucket {self.bucket}", f"didn't delete {len(failures)} objects")

    def delete(self, prefix: str) -> None:
        self.remove_all(self.keys(prefix))
        self.remove(prefix)

    def upload(self, key: str, file: Path) -> None:
        if (size := file.stat().st_size) > _LARGEST_SINGLE_PUT:
            with self.reached(writing=True):
                self.client.fput_object(self.bucket, key, str(file), part_size=64 << 20)
            return
        with file.open("rb") as content:
            self._put(key, content, size)

    def fetch(self, key: str, target: Path, version: str = "") -> Path:
        """Copy an object to ``target``, unless an earlier call did."""
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            partial = target.with_name(f".{uuid.uuid4().hex}")
            with self._get(key, version) as response, partial.open("wb") as file:
                shutil.copyfileobj(response, file, _BLOCK)
            partial.replace(target)
        return target

    def download(self, key: str, scratch: Path) -> Path:
        try:
            return self.fetch(key, scratch / "store" / key)
        except ChangedError:
            raise FileNotFoundError(key) from None

    def link(self, method: str, key: str) -> str:
        return self._public.get_presigned_url(method, self.bucket, key, _LINK_LIFE)

    @contextmanager
    def _probing(self) -> Iterator[None]:
        """A probe is a sound request, so any refusal of it is an outage."""
        try:
            with self.reached():
                yield
        except OutageError:
            raise
        except CellsightError as error:
            raise OutageError(error.subject, error.cause) from None

    def check(self) -> None:
        """Raises `OutageError` within seconds unless the store can be read, even if it is frozen."""
        with self._probing():
            next(self._prober.list_objects(self.bucket, "probes/absent"), None)

    def check_writes(self) -> None:
        """Raises `OutageError` while the store is full or read-only. Writes cost, so a pass holds a while.

        The first pass also proves conditional writes. Without them, two workers could each take their
        own result for the one that counts.
        """
        if time.monotonic() < self._next_write_check:
            return
        key, content = f"probes/{uuid.uuid4().hex}", b"probe"
        with self._probing():
            self._put(key, content, len(content), http=self._impatient)
            ignores_conditions = not self._honours_conditions and self.create(key, content)
            self._prober.remove_object(self.bucket, key)
        if ignores_conditions:
            raise CellsightError(
                "The object store", "ignores If-None-Match", "Use an S3 service that honours it"
            )
        self._honours_conditions = True
        self._next_write_check = time.monotonic() + self._write_check_seconds
        for marker in self._owed_markers.copy():
            self.write(marker, b"")
            self._owed_markers.discard(marker)
