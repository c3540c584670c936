"""What each release stored, from simulated data. The `make.py` in its folder says how."""

import tarfile
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Release:
    version: str

    @property
    def folder(self):
        """It holds `inputs`, bundles such as `annotator`, and the labels that those gave."""
        return Path(__file__).parent / self.version

    def unpack(self, name, folder):
        """Copies ``folders`` or ``bucket``. No input or model that its runs name is where they say."""
        with tarfile.open(self.folder / f"{name}.tar.xz") as archive:
            archive.extractall(folder, filter="data")
        return folder / name


FIRST, SECOND = RELEASES = Release("0.1.0"), Release("0.2.0")

# The first release's small inputs and bundles also serve tests of other things.
ANNOTATOR = FIRST.folder / "annotator"
DETECTOR = FIRST.folder / "detector"
INPUTS = FIRST.folder / "inputs"
# The labels that the first release gave inputs/query.h5ad with ANNOTATOR.
QUERY_LABELS = FIRST.folder / "query-labels.csv"
unpack = FIRST.unpack
