"""Compresses what a page embeds. The browser unpacks it, in assets/scripts/data.js."""

import base64
import json
from typing import Any

import pandas as pd
from isal import isal_zlib


def packed(content: bytes) -> str:
    return base64.b64encode(isal_zlib.compress(content)).decode()


def packed_json(content: Any) -> str:
    return packed(json.dumps(content, separators=(",", ":"), allow_nan=False).encode())


def json_records(table: pd.DataFrame | None) -> list[dict[Any, Any]]:
    """List a table's rows, with None for what is missing."""
    if table is None:
        return []
    with_nones: pd.DataFrame = table.astype(object).where(table.notna(), None)
    return list(with_nones.to_dict("records"))


def json_values(column: "pd.Series[Any]") -> list[Any]:
    """Give a column as JSON can hold it: what is missing or infinite becomes None."""
    values: list[Any] = json.loads(column.to_json(orient="values"))
    return values
