"""R's values as NumPy's, SciPy's and pandas'."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from rdata.parser import CharFlags, RObject, RObjectType
from scipy import sparse

_NUMBERS = (RObjectType.LGL, RObjectType.INT, RObjectType.REAL)


def _text(string: RObject) -> str:
    """NA is blank."""
    encoding = "latin-1" if string.info.gp & CharFlags.LATIN1 else "utf-8"
    return str((string.value or b"").decode(encoding, "replace"))


def _resolved(parsed: RObject) -> RObject:
    return parsed.referenced_object or parsed


@dataclass(frozen=True)
class RValue:
    """Any R object. ``value["name"]`` is an attribute or an S4 slot."""

    parsed: RObject

    @cached_property
    def _attributes(self) -> dict[str, "RValue"]:
        attributes = {}
        link = self.parsed.attributes
        while link is not None and link.tag is not None:
            value, rest = link.value
            # An S4 slot holds NULL as a symbol.
            if _resolved(value).info.type not in (RObjectType.SYM, RObjectType.NILVALUE):
                attributes[_text(_resolved(link.tag).value)] = RValue(_resolved(value))
            link = rest
        return attributes

    def __contains__(self, name: str) -> bool:
        return name in self._attributes

    def __getitem__(self, name: str) -> "RValue":
        return self._attributes[name]

    @property
    def class_name(self) -> str:
        if "class" in self:
            return self["class"].texts[0]
        kinds = {RObjectType.VEC: "list", RObjectType.CLO: "function"}
        return "matrix" if "dim" in self else kinds.get(self.parsed.info.type, "vector")

    @property
    def texts(self) -> list[str]:
        """A vector's values as text. NULL has none."""
        if self.parsed.info.type == RObjectType.STR:
            return [_text(string) for string in self.parsed.value]
        return [] if self.parsed.value is None else [str(number) for number in self.parsed.value]

    @property
    def numbers(self) -> Any:
        """A vector's values. With any NA they are floats."""
        values = self.parsed.value
        return np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else values

    @property
    def elements(self) -> list["RValue"]:
        return [RValue(_resolved(element)) for element in self.parsed.value]

    @property
    def named(self) -> dict[str, "RValue"]:
        """A list's elements, by their names or else their numbers."""
        if "listData" in self:
            return self["listData"].named
        elements = self.elements
        names = self["names"].texts if "names" in self else map(str, range(1, len(elements) + 1))
        return dict(zip(names, elements, strict=True))

    @property
    def is_matrix(self) -> bool:
        """Whether `matrix` can read it."""
        is_plain = self.parsed.info.type in _NUMBERS and "dim" in self
        return is_plain or self.class_name in ("dgCMatrix", "dgRMatrix", "dgTMatrix", "dgeMatrix")

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self["Dim" if "Dim" in self else "dim"].numbers.tolist())

    @property
    def dimnames(self) -> tuple[list[str], list[str]]:
        """A matrix's names of rows and of columns. Either may be empty."""
        key = "Dimnames" if "Dimnames" in self else "dimnames"
        rows, columns = [names.texts for names in self[key].elements] if key in self else ([], [])
        return rows, columns

    @property
    def matrix(self) -> Any:
        """A NumPy array or a sparse one, with R's rows and columns."""
        if "i" not in self and "j" not in self:
            return (self["x"] if "Dim" in self else self).numbers.reshape(self.shape, order="F")
        values = self["x"].numbers
        if "p" not in self:
            return sparse.coo_array((values, (self["i"].numbers, self["j"].numbers)), self.shape)
        layout, indices = (sparse.csc_array, "i") if "i" in self else (sparse.csr_array, "j")
        matrix = layout((values, self[indices].numbers, self["p"].numbers), self.shape)
        # SciPy's compiled routines trust the indices, and crash on a damaged file's.
        matrix.check_format(full_check=True)
        return matrix

    @property
    def _column(self) -> Any:
        """None for what is no plain vector, such as a table within a table."""
        if "levels" in self:
            codes = np.nan_to_num(self.numbers).astype(int)
            return np.array(["", *self["levels"].texts], object)[codes]
        if "dim" in self:
            return None
        if self.parsed.info.type == RObjectType.STR:
            return np.array(self.texts, object)
        return self.numbers if self.parsed.info.type in _NUMBERS else None

    @property
    def row_names(self) -> list[str]:
        """Those of a data.frame or a DataFrame, unless they are only numbers."""
        key = "rownames" if "listData" in self else "row.names"
        has_names = key in self and self[key].parsed.info.type == RObjectType.STR
        return self[key].texts if has_names else []

    @property
    def table(self) -> pd.DataFrame:
        """The plain columns of a data.frame or a DataFrame, indexed by position."""
        columns = {title: column._column for title, column in self.named.items()}
        return pd.DataFrame({title: own for title, own in columns.items() if own is not None})
