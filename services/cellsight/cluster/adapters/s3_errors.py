"""Which of an S3 service's refusals are outages, to be waited out, and which are a request's fault."""

import re

from cellsight.core.errors import CellsightError, OutageError

# A wrong key, an absent bucket or a read-only store is the operator's to mend, and no task's fault.
_OUTAGE_STATUSES = (401, 403, 404, 405, 408, 409, 429)
# These come with status 400, like the refusal of a request that is wrong in itself.
_OUTAGE_CODES = re.compile("Token|Expired|Quota|RequestTimeout|^KMS")
_NO_ROOM_CODES = re.compile("Quota|StorageFull")
_CODE = re.compile(rb"<Code>([\w.]{1,60})</Code>")


class WriteRefusedError(OutageError):
    """The store answers, but takes no write. It may still serve reads and removals."""


def code_in(body: bytes) -> str:
    """Return the error code in the body of a refusal, or nothing if a proxy wrote that."""
    found = _CODE.search(body)
    return found[1].decode() if found else ""


def lacks_room(code: str) -> bool:
    return bool(_NO_ROOM_CODES.search(code))


def refusal(bucket: str, status: int, code: str, *, of_write: bool = False) -> CellsightError:
    """Return the error that stands for a refusal with this HTTP status and S3 error code."""
    subject = f"The bucket {bucket}"
    answer = f"{status} {code}".rstrip()
    if status < 500 and status not in _OUTAGE_STATUSES and not _OUTAGE_CODES.search(code):
        return CellsightError(subject, f"refused a request ({answer})", "See its log")
    if lacks_room(code):
        remedy = "Delete runs, or ask the operator for more"
        return WriteRefusedError(subject, f"has no room left ({answer})", remedy)
    if of_write:
        return WriteRefusedError(subject, f"takes no writes ({answer})")
    return OutageError(subject, f"answers {answer}")
