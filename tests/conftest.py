import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import hypothesis
import pytest

from cellsight.cli.main import main
from tests import samples

hypothesis.settings.register_profile(
    "seeded", derandomize=True, max_examples=60, deadline=None, database=None
)
hypothesis.settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.contracts", "tests.studies.contract")


@pytest.fixture(scope="session")
def data():
    if "CELLSIGHT_TEST_DATA" not in os.environ:
        pytest.skip("needs real data: CELLSIGHT_TEST_DATA is unset")
    return Path(os.environ["CELLSIGHT_TEST_DATA"]).resolve()


@pytest.fixture
def pbmc():
    """700 real cells on 765 genes, free to change."""
    return samples.pbmc().copy()


@pytest.fixture(scope="session")
def chip(tmp_path_factory):
    return samples.write_chip(tmp_path_factory.mktemp("chip"))


@pytest.fixture(scope="session")
def keras_weights(data, tmp_path_factory):
    path = tmp_path_factory.mktemp("keras") / "weights.h5"
    subprocess.run(
        [sys.executable, data / "imagedoubler-weights/make_weights.py", path],
        check=True,
        capture_output=True,
    )
    return path


@dataclass
class Ended:
    code: int
    out: str
    err: str

    @property
    def errors(self):
        return [line for line in self.err.splitlines() if line.startswith("error: ")]


@pytest.fixture
def cli(monkeypatch, capsys):
    def call(*words):
        monkeypatch.setattr(sys, "argv", ["cellsight", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Ended(ended.value.code or 0, *capsys.readouterr())

    return call
