"""The reporting stage's tasks.

cells.h5ad is written once, by whichever of the two tasks is the first to have all that goes into it.
"""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from cellsight.reporting.empty_droplets import write_cells_csv
from cellsight.reporting.files import write_analysis, write_json
from cellsight.reporting.gathered import Results
from cellsight.reporting.h5ad import write_h5ad
from cellsight.reporting.multiqc import multiqc_content
from cellsight.reporting.page.evidence import collect_evidence
from cellsight.reporting.page.report import render_report
from cellsight.runs import outputs
from cellsight.runs.artifacts.analysis import Analysis, read_analysis
from cellsight.runs.columns import public
from cellsight.runs.workspace import Workspace
from cellsight.v1.tasks_pb2 import WriteReport, WriteResults


def _write_tables(
    run: Results, analysis: Analysis, record: Mapping[str, Any], *, with_counts: bool
) -> None:
    out = run.work.out
    shown = public(analysis.table)

    def write_text() -> None:
        write_cells_csv(out / outputs.CELLS_CSV, shown, run.counts, record["sample"])
        write_analysis(out, analysis)

    # Formatting text keeps one core busy, and copying the counts another.
    with ThreadPoolExecutor(1) as pool:
        text = pool.submit(write_text)
        if run.counts and with_counts:
            write_h5ad(out / outputs.CELLS_H5AD, run, analysis, shown, record)
        text.result()


def write_results(task: WriteResults, work: Workspace) -> None:
    """Write the labels, which are so on disk before the analysis starts."""
    run = Results(task, work)
    record = run.write_record(run.table, complete=False)
    _write_tables(run, Analysis(run.table), record, with_counts=not work.options.analysis)


def write_report(task: WriteReport, work: Workspace) -> None:
    run = Results(task.run, work)
    analysis = read_analysis(run)
    if run.outputs.HasField("map"):
        record = run.write_record(analysis.table, complete=True)
        _write_tables(run, analysis, record, with_counts=True)
    evidence = collect_evidence(run, analysis)
    # Written last, so that its timings cover the files above.
    record = run.write_record(analysis.table, complete=True)
    write_json(work.out / outputs.MULTIQC, multiqc_content(record))
    page = render_report(record, analysis, evidence)
    (work.out / outputs.REPORT).write_text(page, encoding="utf-8")
