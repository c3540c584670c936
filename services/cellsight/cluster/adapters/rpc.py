"""What gRPC servers and clients agree on: errors as statuses, and what counts as local."""

import ipaddress
import json
import re
from typing import Any

import grpc

from cellsight.core.errors import (
    CellsightError,
    ConflictError,
    InputError,
    NotFoundError,
    OutageError,
)


class AccessError(InputError):
    """The call has no token, or an unknown one."""


class UploadGoneError(InputError):
    """A request names an upload that isn't there, or no longer is. Sending it again will help."""


# From the most particular to the most general.
STATUS_OF: dict[type[CellsightError], Any] = {
    AccessError: grpc.StatusCode.UNAUTHENTICATED,
    UploadGoneError: grpc.StatusCode.ABORTED,
    NotFoundError: grpc.StatusCode.NOT_FOUND,
    ConflictError: grpc.StatusCode.FAILED_PRECONDITION,
    InputError: grpc.StatusCode.INVALID_ARGUMENT,
    OutageError: grpc.StatusCode.UNAVAILABLE,
    CellsightError: grpc.StatusCode.INTERNAL,
}
# Room for a review of a million cells, or the links of a large upload.
MESSAGE_BYTES = 32 << 20
ERROR_PARTS = "cellsight-error-bin"
# Without those parts, these come from gRPC itself or from a proxy that ended the call.
_CUT_OFF = (
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.CANCELLED,
    grpc.StatusCode.INTERNAL,
)
# gRPC gives a proxy's HTTP status only in the text of its error.
_TOO_LARGE = re.compile(r"status: 413\b")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def status_of(error: CellsightError) -> Any:
    return next(code for kind, code in STATUS_OF.items() if isinstance(error, kind))


def error_of(address: str, failure: Any) -> CellsightError:
    """Return the error that a server raised, or that stands for a failure to reach it."""
    kinds = {code: kind for kind, code in STATUS_OF.items()}
    kind = kinds.get(failure.code(), CellsightError)
    if parts := dict(failure.trailing_metadata() or ()).get(ERROR_PARTS):
        return kind(*json.loads(parts))
    if _TOO_LARGE.search(failure.details() or ""):
        remedy = f"Ask the operator to let it pass {MESSAGE_BYTES >> 20} MB"
        return CellsightError(address, "has a proxy that refuses so large a request", remedy)
    if failure.code() in _CUT_OFF:
        kind = OutageError
    return kind(
        address,
        f"answers {failure.code().name}: {failure.details()}",
        "Check the address and its TLS settings",
    )
