"""What a lane's empty droplets show: the soup of ambient RNA, and the barcode rank curve."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cellsight.core.arrays import Floats, Ints

_SOUPS = "soups.json"
_PROFILES = "soups.npz"


@dataclass(frozen=True)
class RankCurve:
    """Points of the barcode rank plot, each (points,), evenly spread over the logarithm of the rank.

    ``cell_shares`` is the share of cells among the barcodes since the point before.
    """

    ranks: Ints
    totals: Floats
    cell_shares: Floats


@dataclass(frozen=True)
class Soup:
    """One lane's.

    Attributes
    ----------
    profile
        (features,): the mean counts of a typical empty droplet, tags and antibodies too.
    ambient_share
        That droplet's counts of genes over the mean cell's, and so the share of the cells' counts
        that the soup explains.
    n_barcodes
        Those with any count, the cells among them.
    cells_are_given
        Whether the input listed its cells. If not, they were told from the soup here.
    """

    profile: Floats
    ambient_share: float
    n_barcodes: int
    n_cells: int
    cells_are_given: bool
    curve: RankCurve


def write_soups(folder: Path, soups: Mapping[str, Soup]) -> None:
    records = {}
    for lane, soup in soups.items():
        scalars = {key: value for key, value in vars(soup).items() if key != "profile"}
        curve = {key: values.tolist() for key, values in vars(soup.curve).items()}
        records[lane] = scalars | {"curve": curve}
    (folder / _SOUPS).write_text(json.dumps(records), encoding="utf-8")
    profiles = np.array([soup.profile for soup in soups.values()], np.float32)
    np.savez_compressed(folder / _PROFILES, profiles=profiles)


def read_soups(file: Callable[[str], Path]) -> dict[str, Soup]:
    records = json.loads(file(_SOUPS).read_bytes())
    with np.load(file(_PROFILES)) as arrays:
        profiles = arrays["profiles"]
    soups = {}
    for (lane, record), profile in zip(records.items(), profiles, strict=True):
        curve = RankCurve(**{key: np.array(values) for key, values in record.pop("curve").items()})
        soups[lane] = Soup(profile=profile, curve=curve, **record)
    return soups
