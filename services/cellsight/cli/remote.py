"""The commands that talk to a gateway."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cellsight.cli.common import (
    Out,
    complain,
    given,
    needs_extra,
    path_option,
    print_outcome,
    print_outcomes,
    printable,
    say,
    with_run_flags,
)
from cellsight.core.errors import CellsightError, NotFoundError
from cellsight.core.progress import SAMPLES, on_stderr

if TYPE_CHECKING:
    from cellsight.client import Client
    from cellsight.v1.gateway_pb2 import Status

RunId = Annotated[str, typer.Argument(help="A run's id.")]
Wait = Annotated[bool, typer.Option("--wait", help="Show progress until it ends.")]


def connect() -> "Client":
    with needs_extra("cluster"):
        from cellsight.client import Client

    return Client()


def _state(status: "Status") -> str:
    from cellsight.v1.gateway_pb2 import State

    return State.Name(status.state).removeprefix("STATE_").lower()


def _print_status(name: str, status: "Status") -> None:
    say(f"{name}: {_state(status)}", *status.message.splitlines())
    for step in status.steps:
        print(f"  {step.name}: {step.done}/{step.total}")


def wait_for(client: "Client", run_id: str) -> None:
    from cellsight.client import require_success

    with on_stderr() as progress:
        run = client.wait(run_id, progress)
    require_success(run_id, run.status)


def _submit_sheet(
    client: "Client",
    path: Path,
    flags: Mapping[str, Any],
    key: str,
    out: Path | None,
    *,
    wait: bool,
) -> set[int]:
    """Returns the exit statuses of the runs that failed. One failure doesn't stop the others."""
    from cellsight.client import require_success
    from cellsight.studies.index import listing_of
    from cellsight.studies.requests import submit_sheet
    from cellsight.studies.samplesheet import read_local_sheet

    sheet = read_local_sheet(path, flags, remote=True)
    for warning in sheet.warnings:
        complain("warning", warning)
    listing = listing_of(path.name, sheet)
    parts = {part.folder: part for part in listing.parts}
    failures = set()

    def fail(folder: str, error: CellsightError) -> None:
        complain("error", f"{parts[folder].name}: {error}")
        parts[folder].error = str(error)
        failures.add(error.exit_code)

    def send(request: Any) -> str:
        name = request.options["sample"]
        request.idempotency_key = key and f"{key}/{len(request.member_runs)}/{name}"
        try:
            return client.send(request).id
        except CellsightError as error:
            fail(request.sheet.folder, error)
            return ""

    run_ids = {folder: run_id for folder, run_id in submit_sheet(sheet, send).items() if run_id}
    for folder, run_id in run_ids.items():
        print(f"{run_id}\t{folder}", flush=True)
    for folder in parts.keys() - run_ids.keys():
        parts[folder].error = parts[folder].error or "One of its samples was refused."

    def succeeded() -> Iterator[tuple[str, str]]:
        with on_stderr() as progress:
            for n_ended, (folder, run_id) in enumerate(run_ids.items()):
                progress.update(SAMPLES, n_ended, len(run_ids))
                try:
                    require_success(run_id, client.wait(run_id).status)
                except CellsightError as error:
                    fail(folder, error)
                else:
                    progress.log(f"{parts[folder].name}: done")
                    yield folder, run_id

    if out:
        # Each is fetched while the later ones still run.
        outcomes = client.download_sheet(path, listing, succeeded(), out)
        print_outcomes({out / own.folder: own for own in outcomes if own.record})
    elif wait:
        list(succeeded())
    return failures


@with_run_flags
def submit(
    samplesheet: Annotated[
        Path | None, path_option("Submit each row. Other flags fill its blanks.")
    ] = None,
    wait: Wait = False,
    out: Annotated[Path | None, path_option("Wait, then download the results here.")] = None,
    extend: Annotated[str, typer.Option(help="Add these inputs to an earlier run.")] = "",
    idempotency_key: Annotated[
        str, typer.Option(help="The same key never starts a second run.")
    ] = "",
    **flags: Any,
) -> None:
    """Start a run on the cluster, and print its id."""
    client = connect()
    if samplesheet:
        failures = _submit_sheet(client, samplesheet, given(flags), idempotency_key, out, wait=wait)
        raise typer.Exit(min(failures, default=0))
    run_id = client.submit(idempotency_key=idempotency_key, extend=extend, **given(flags)).id
    print(run_id, flush=True)
    if wait or out:
        wait_for(client, run_id)
    if out:
        from cellsight.runs.result import read_result

        client.download(run_id, out)
        result = read_result(out)
        print_outcome(result.record, result.report)


def status(
    name: Annotated[
        str | None, typer.Argument(help="A run's or a training's id. Without one, the latest runs.")
    ] = None,
    wait: Wait = False,
    limit: Annotated[int, typer.Option(min=1, help="How many runs to list.")] = 50,
) -> None:
    """How a run or a training stands."""
    client = connect()
    if name is None:
        for run in islice(client.runs(), limit):
            created = f"{run.created.ToDatetime():%Y-%m-%d %H:%M}"
            say(f"{run.id}  {created}  {_state(run.status):10}{run.sample}")
        return
    try:
        run = client.get(name)
    except NotFoundError as no_run:
        with suppress(NotFoundError):
            if wait:
                follow_training(client, name)
            _print_status(f"Training {name}", client.training(name).status)
            return
        raise no_run from None
    if wait:
        wait_for(client, name)
    _print_status(f"{name} ({run.sample})", client.get(name).status)


def download(run: RunId, out: Out) -> None:
    """Fetch a run's results."""
    client = connect()
    say(*map(str, client.download(run, out)))
    if message := client.get(run).status.message:
        complain("warning", f"These are the run's last good results. {message}")


def retry(run: RunId, wait: Wait = False) -> None:
    """Continue a failed or cancelled run from what it had done, or refresh a stale study."""
    client = connect()
    _print_status(run, client.retry(run).status)
    if wait:
        wait_for(client, run)


def cancel(name: Annotated[str, typer.Argument(help="A run's or a training's id.")]) -> None:
    """Stop a run or a training."""
    client = connect()
    try:
        _print_status(name, client.cancel(name).status)
    except NotFoundError as no_run:
        try:
            _print_status(f"Training {name}", client.cancel_training(name).status)
        except NotFoundError:
            raise no_run from None


def delete(run: RunId) -> None:
    """Delete a run, its results, and the uploads that no other run uses."""
    connect().delete(run)


def follow_training(client: "Client", training_id: str) -> None:
    from cellsight.client import ENDED, require_success

    said = ""
    with on_stderr() as progress:
        while (training := client.training(training_id)).status.state not in ENDED:
            if training.status.message not in (said, ""):
                progress.log(printable(said := training.status.message))
            for step in training.status.steps:
                progress.update(step.name, step.done, step.total)
            time.sleep(2)
    require_success(f"Training {training_id}", training.status)
    print(f"Published {training.model.name}@{training.model.version}")


def train_remotely(kind: str, inputs: Sequence[Path], flags: Mapping[str, Any], name: str) -> None:
    client = connect()
    training = client.train(kind, name, inputs, flags)
    print(training.id, flush=True)
    follow_training(client, training.id)


COMMANDS = (submit, status, download, retry, cancel, delete)
