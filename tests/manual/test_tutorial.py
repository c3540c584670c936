"""Follows docs/tutorial.md, block by block, and checks what it says will happen."""

import json
import re
import shlex
from pathlib import Path

import pandas as pd

from cellsight.simulation.tutorial import INDUCED_GENES

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"
REVIEWED_SITE = "COL01_ROW01"


def blocks():
    return re.findall(r"^```(\w+)\n(.*?)^```", TUTORIAL.read_text(), re.DOTALL | re.MULTILINE)


def download_a_review():
    """What the reader does in the browser."""
    picture = json.loads(Path("chip7/run.json").read_text())["inputs"]["image"]["digest"]
    decision = {
        "subject": picture,
        "cell_id": REVIEWED_SITE,
        "call": "Doublet",
        "reviewer": "Ada",
        "at": "2026-01-05T10:00:00Z",
    }
    Path("chip7-review.json").write_text(json.dumps({"format_version": 2, "decisions": [decision]}))


def test_the_tutorial_does_what_it_says(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, last_log = {}, ""
    for language, code in blocks():
        if language == "python":
            exec(code, names)
        elif language == "csv":
            assert Path("study/samples.csv").read_text().startswith(code)
        else:
            for program, *words in map(shlex.split, code.splitlines()):
                if program == "cd":
                    monkeypatch.chdir(*words)
                    continue
                if "chip7-review.json" in words:
                    download_a_review()
                ended = cli(*words)
                assert (program, ended.code) == ("cellsight", 0), ended.err
                last_log = ended.err

    assert names["significant"]["gene"].isin(INDUCED_GENES).mean() > 0.9
    assert names["significant"]["cell_type"].nunique() >= 3
    assert names["shares"]["p_adjusted"].min() > 0.05

    group = pd.read_csv("pilot/group-pilot/cells.csv")
    corrected = group[group["cell_type"] == "Activated myeloid"]
    assert len(corrected) == len(names["renamed"]) > 0
    assert corrected["model_cell_type"].notna().all()

    assert "Reading counts" in last_log
    assert "Detecting cells" not in last_log
    reviewed = names["sites"].set_index("cell_id").loc[REVIEWED_SITE]
    assert (reviewed["occupancy"], reviewed["reviewed_by"]) == ("Doublet", "Ada")
    assert len(names["sites"]) == 80
    assert names["good"]["cell_type"].notna().all()
    seen = names["good"].query("image_call != 'Unreadable'")
    assert set(seen["occupancy"]) == {"Singlet"}
