"""What a report shows of each sample: its line of the table, its QC, and its place in the PCA."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

import pandas as pd

from cellsight.reporting.page.outcomes import first_reasons
from cellsight.reporting.page.packing import json_records, json_values
from cellsight.runs.artifacts.analysis import Analysis
from cellsight.runs.artifacts.cells import PASS
from cellsight.runs.artifacts.findings import SAMPLE_FLAGS

_MOST_DRAWN = 200
_MOST_METADATA = 4
_QUANTILES = [0.05, 0.25, 0.5, 0.75, 0.95]
_METRICS = ["n_counts", "n_genes", "pct_mito"]
# In samples.csv, the user's columns lie between these two.
_BEFORE_METADATA, _AFTER_METADATA = "sample", "rows"


@dataclass(frozen=True)
class Samples:
    """Each of ``lines`` is a sample of run.json with its ``flags``, and its ``analysed`` figures.

    Those are its row of samples.csv, of which ``metadata`` names the user's columns that are shown.
    """

    lines: list[dict[str, Any]]
    metadata: list[str]

    @property
    def flagged(self) -> list[dict[str, Any]]:
        """List the samples that stand apart, those with the most flags first."""
        flagged = [line for line in self.lines if line["flags"]]
        return sorted(flagged, key=lambda line: (-len(line["flags"]), line["median_counts"] or 0))

    @property
    def shallowest(self) -> dict[str, Any]:
        return min(self.lines, key=lambda line: line["median_counts"] or 0)

    @property
    def most_failing(self) -> dict[str, Any]:
        return min(self.lines, key=lambda line: line["pass_qc"] / line["rows"])

    @property
    def typical_counts(self) -> float:
        return float(median(line["median_counts"] or 0 for line in self.lines))


def flag_phrases(flags: Sequence[str]) -> list[str]:
    return [SAMPLE_FLAGS.get(flag, flag) for flag in flags]


def _metadata(analysis: Analysis, compared: str) -> list[str]:
    """Choose the columns of the design first, and then those that tell samples apart."""
    if analysis.samples is None:
        return []
    own = analysis.samples.loc[:, _BEFORE_METADATA:_AFTER_METADATA].iloc[:, 1:-1]
    designs = [comparison.design for comparison in analysis.findings.comparisons]
    of_design = [name for one in designs for name in (one.replicate_column, *one.covariates)]
    telling = [name for name in own if own[name].nunique() > 1]
    wanted = dict.fromkeys([compared, *of_design, *telling])
    return [str(name) for name in wanted if name in own][:_MOST_METADATA]


def describe_samples(record: Mapping[str, Any], analysis: Analysis) -> Samples:
    analysed = {row["sample"]: row for row in json_records(analysis.samples)}
    flags = analysis.findings.flagged_samples
    lines = [
        {
            **sample,
            "analysed": analysed.get(sample["name"], {}),
            "flags": flag_phrases(flags.get(sample["name"], [])),
        }
        for sample in record["samples"]
    ]
    return Samples(lines, _metadata(analysis, record["settings"]["compare"]))


def _text(value: Any) -> str:
    return "" if value is None else str(value)


def sample_places(samples: Samples, axes: Sequence[float]) -> dict[str, Any] | None:
    """Give the PCA of the samples, coloured by the first of their metadata."""
    colour_by = samples.metadata[0] if samples.metadata else ""
    points = [
        {
            "name": line["name"],
            "place": [line["analysed"]["pc1"], line["analysed"]["pc2"]],
            "value": _text(line["analysed"].get(colour_by)),
            "is_flagged": bool(line["flags"]),
        }
        for line in samples.lines
        if line["analysed"].get("pc2") is not None
    ]
    return {"points": points, "axes": list(axes), "colour_by": colour_by} if points else None


def sample_quality(table: pd.DataFrame, samples: Samples) -> list[dict[str, Any]]:
    """Give each sample's outcomes, and five quantiles of each metric in its cells that pass."""
    if len(samples.lines) < 2:
        return []
    cells = table[["sample", *_METRICS]].assign(reason=first_reasons(table))
    by_sample = cells.groupby("sample")
    described = []
    for line in samples.lines[:_MOST_DRAWN]:
        own = by_sample.get_group(line["name"])
        spread = own.loc[own["reason"] == PASS, _METRICS].astype(float).quantile(_QUANTILES)
        described.append(
            {
                "name": line["name"],
                "outcomes": own["reason"].value_counts().to_dict(),
                **{metric: json_values(spread[metric].round(2)) for metric in _METRICS},
            }
        )
    return described
