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
    names, printed, last_log = {}, {}, ""
    for language, code in blocks():
        if language == "python":
            exec(code, names)
        elif language == "csv":
            shown = "lane/tags.csv" if code.startswith("tag") else "study/samples.csv"
            assert Path(shown).read_text().startswith(code)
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
                printed.setdefault(words[-1], ended.out)

    assert names["significant"]["gene"].isin(INDUCED_GENES).mean() > 0.9
    assert names["significant"]["cell_type"].nunique() >= 3
    assert names["shares"]["p_adjusted"].min() > 0.05

    for out in ("pilot", "hashed"):
        assert "treated against control (3 against 3 by donor, paired)" in printed[out]
        assert "No share changed" in printed[out]
        assert "IFITM2" in printed[out]
    assert len(printed["pilot"].splitlines()) < 20

    lane = pd.read_csv("hashed/cells.csv").join(pd.read_csv("lane/truth.csv"))
    passing = lane[lane["qc"] == "pass"]
    assert len(passing) > 0.85 * len(lane)
    assert (passing["sample"] == passing["samples"]).mean() > 0.97

    group = pd.read_csv("pilot/group-all/cells.csv")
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
