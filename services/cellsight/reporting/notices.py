"""Adds a notice to a report that has been written."""

import html
import re

_BODY = re.compile(r"<body[^>]*>")


def with_notice(page: str, notice: str) -> str:
    """The page with ``notice`` above all else."""
    banner = f'<p class="warning" role="alert">{html.escape(notice)}</p>'
    return _BODY.sub(lambda body: body[0] + banner, page, count=1)
