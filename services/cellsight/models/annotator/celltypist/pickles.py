"""Finds a CellTypist model in the data of its pickle, and rebuilds its arrays from their bytes."""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cellsight.core import limits
from cellsight.core.arrays import Array, Floats
from cellsight.core.errors import InputError, reading
from cellsight.models.annotator.celltypist.bundle import LinearModel
from cellsight.models.annotator.celltypist.pickle_data import Call, load

# The largest of the published files that we know has a few megabytes.
MOST_BYTES = 200_000_000
_MOST_TYPES = 5_000
# A pickle can repeat a text at no cost, which the bundle then holds in full each time.
_LONGEST_NAME = 200
_MOST_TEXT_BYTES = 4_000_000
# Trained values lie far within this and its inverse, and such values' scores fit into a float32.
_LARGEST_VALUE = 1e9
_DTYPE = re.compile(r"[<>|=]([biuf][1248]|U\d{1,3}|O[48])")

_LOSSES = ("CyHalfBinomialLoss", "__pyx_unpickle_CyHalfBinomialLoss")
_EXPECTED = {
    "sklearn.linear_model._logistic": ("LogisticRegression",),
    "sklearn.linear_model._stochastic_gradient": ("SGDClassifier",),
    "sklearn.linear_model._sgd_fast": ("Log",),
    "sklearn._loss._loss": _LOSSES,
    "_loss": _LOSSES,
    "sklearn.preprocessing._data": ("StandardScaler",),
    "numpy": ("ndarray", "dtype"),
    "numpy.core.multiarray": ("_reconstruct", "scalar"),
    "numpy._core.multiarray": ("_reconstruct", "scalar"),
    "numpy.core.numeric": ("_frombuffer",),
    "numpy._core.numeric": ("_frombuffer",),
    "builtins": ("str",),
    "pandas": ("Index", "StringDtype"),
    "pandas.core.indexes.base": ("Index", "_new_Index"),
    "pandas.arrays": ("StringArray",),
    "pandas._libs.arrays": ("__pyx_unpickle_NDArrayBacked",),
}


@dataclass(frozen=True)
class PickledModel:
    classes: list[str]
    model: LinearModel
    # Its authors' `details`, `source`, `version` and so on.
    description: dict[str, str]


def _require_expected(path: Path, module: str, name: str) -> None:
    if name not in _EXPECTED.get(module, ()):
        raise InputError(
            path,
            f"names '{module[:80]}.{name[:80]}', which a CellTypist model doesn't need",
            "Nothing in it was run. Give a file that CellTypist's `Model.write` saved",
        )


def _dtype(value: Any) -> np.dtype[Any]:
    match value:
        case Call("dtype", (str(code), *_), (_, str(order), *_)) if _DTYPE.fullmatch(order + code):
            return np.dtype(object if code[0] == "O" else order + code)
    raise ValueError("it has an array of neither numbers nor names")


def _from_bytes(content: Any, dtype: np.dtype[Any]) -> Array:
    values = np.frombuffer(content, dtype)
    # NumPy makes a string of any four bytes, on which Python's own functions then fail.
    if dtype.kind == "U" and (values.view(f"{dtype.byteorder}u4") > sys.maxunicode).any():
        raise ValueError("a name in it is damaged")
    return values


def _shaped(content: Any, dtype: Any, shape: Any, by_columns: bool) -> Array:
    # Given a list of lists, NumPy would otherwise unfold them all.
    if isinstance(content, list):
        return np.fromiter(content, object).reshape(shape)
    return _from_bytes(content, _dtype(dtype)).reshape(shape, order="F" if by_columns else "C")


def _array(value: Any) -> Array:
    """The array that a list, or a call to NumPy or pandas, stands for."""
    match value:
        case list():
            return np.fromiter(value, object)
        case Call("_new_Index", (_, {"data": data})):
            return _array(data)
        case Call("__pyx_unpickle_NDArrayBacked", _, (_, backing_array, *_)):
            return _array(backing_array)
        case Call("_frombuffer", (content, dtype, tuple(shape), str(order))):
            return _shaped(content, dtype, shape, order == "F")
        case Call("_reconstruct", _, (_, tuple(shape), dtype, by_columns, content)):
            return _shaped(content, dtype, shape, bool(by_columns))
    raise ValueError("it lacks one of a model's arrays")


def _scalar(value: Any) -> str | int | float:
    """A plain value, which may have been saved as NumPy's."""
    match value:
        case Call("scalar", (dtype, bytes(content))):
            value = _from_bytes(content, _dtype(dtype)).item()
    if not isinstance(value, str | int | float):
        raise ValueError("a name in it is neither text nor a number")
    return value


def _texts(values: Iterable[Any], longest: int) -> list[str]:
    texts = []
    n_bytes = 0
    for value in values:
        text = str(_scalar(value))
        # Encoding also refuses half of a surrogate pair, which no file of the bundle could hold.
        n_bytes += len(text.encode())
        if len(text) > longest or n_bytes > _MOST_TEXT_BYTES:
            raise ValueError("its names or its description are too long")
        texts.append(text)
    return texts


def _names(value: Any, what: str, most: int) -> list[str]:
    names = _array(value)
    if names.ndim != 1 or len(names) > most:
        raise ValueError(f"its {what} are not a list of at most {most:,}")
    return _texts(names.tolist(), _LONGEST_NAME)


def _numbers(state: dict[str, Any], attribute: str, shape: tuple[int, ...]) -> Floats:
    stored = _array(state[attribute])
    if stored.shape != shape or stored.dtype.kind not in "iuf" or not np.isfinite(stored).all():
        raise ValueError(f"its {attribute} is not {' by '.join(map(str, shape))} finite numbers")
    values = stored.astype(np.float64)
    if (largest := np.abs(values).max()) > _LARGEST_VALUE:
        raise ValueError(f"its {attribute} has a value of {largest:.0e}, which no training gives")
    return values


def _description(described: dict[str, Any]) -> dict[str, str]:
    texts = {key: text for key, text in described.items() if isinstance(text, str)}
    keys = _texts(texts.keys(), _LONGEST_NAME)
    return dict(zip(keys, _texts(texts.values(), _MOST_TEXT_BYTES), strict=True))


def _model(saved: Any) -> PickledModel:
    if not isinstance(saved, dict) or not {"Model", "Scaler_"} <= saved.keys():
        raise ValueError("it has no Model and Scaler_")
    classifier = saved["Model"].state
    scaler = saved["Scaler_"].state
    classes = _names(classifier["classes_"], "types", _MOST_TYPES)
    genes = _names(classifier["features"], "genes", limits.GENES)
    if len(classes) < 2 or len(set(classes)) < len(classes) or not all(classes) or not genes:
        raise ValueError("it needs genes, and two or more types with names of their own")

    n_scores = 1 if len(classes) == 2 else len(classes)
    coefficients = _numbers(classifier, "coef_", (n_scores, len(genes)))
    intercepts = _numbers(classifier, "intercept_", (n_scores,))
    if n_scores == 1:
        # Two classes share one score, which speaks for the second.
        coefficients = np.vstack([-coefficients, coefficients])
        intercepts = np.concatenate([-intercepts, intercepts])

    scale = _numbers(scaler, "scale_", (len(genes),))
    if scale.min() < 1 / _LARGEST_VALUE:
        raise ValueError(f"its scale_ has a value of {scale.min():.0e}, which no training gives")
    reference_mean = _numbers(scaler, "mean_", (len(genes),))
    model = LinearModel(
        genes=genes,
        coefficients=coefficients,
        intercepts=intercepts,
        mean=reference_mean if _scalar(scaler["with_mean"]) else np.zeros(len(genes)),
        scale=scale,
        reference_mean=reference_mean,
    )
    return PickledModel(classes, model, _description(saved.get("description", {})))


def read_pickle(path: Path) -> PickledModel:
    with reading(path, "a CellTypist model"):
        limits.require_at_most(str(path), path.stat().st_size, MOST_BYTES, "bytes")
        return _model(load(path.read_bytes(), partial(_require_expected, path)))
