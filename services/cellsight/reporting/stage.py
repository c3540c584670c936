"""The reporting stage's tasks."""

from concurrent.futures import ThreadPoolExecutor

from cellsight.reporting.empty_droplets import write_cells_csv
from cellsight.reporting.files import write_analysis, write_json
from cellsight.reporting.gathered import Results
from cellsight.reporting.h5ad import write_h5ad
from cellsight.reporting.multiqc import multiqc_content
from cellsight.reporting.page.evidence import collect_evidence
from cellsight.reporting.page.report import render_report
from cellsight.runs import outputs
from cellsight.runs.artifacts.analysis import read_analysis
from cellsight.runs.columns import public
from cellsight.runs.workspace import Workspace
from cellsight.v1.tasks_pb2 import WriteReport, WriteResults


def write_results(task: WriteResults, work: Workspace) -> None:
    """Write each cell's results. Where a map is still to come, cells.h5ad waits for it."""
    run = Results(task, work)
    analysis = read_analysis(run)
    record = run.write_record(analysis.table, complete=False)
    shown = public(analysis.table)
    awaits_map = work.options.analysis and not run.outputs.HasField("map")
    # Formatting text keeps one core busy, and copying the counts another.
    with ThreadPoolExecutor(1) as pool:
        csv = work.out / outputs.CELLS_CSV
        text = pool.submit(write_cells_csv, csv, shown, run.counts, record["sample"])
        if run.counts and not awaits_map:
            write_h5ad(work.out / outputs.CELLS_H5AD, run, analysis, shown, record)
        text.result()


def write_report(task: WriteReport, work: Workspace) -> None:
    run = Results(task.run, work)
    analysis = read_analysis(run)
    with ThreadPoolExecutor(1) as pool:
        tables = pool.submit(write_analysis, work.out, analysis)
        evidence = collect_evidence(run, analysis)
        tables.result()
    # Written last, so that its timings cover the files above.
    record = run.write_record(analysis.table, complete=True)
    write_json(work.out / outputs.MULTIQC, multiqc_content(record))
    page = render_report(record, analysis, evidence)
    (work.out / outputs.REPORT).write_text(page, encoding="utf-8")
