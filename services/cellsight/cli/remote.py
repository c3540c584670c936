"""The commands that talk to a gateway."""

import time
from collections.abc import Mapping, Sequence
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
    printable,
    require_no_inputs,
    with_run_flags,
)
from cellsight.core.errors import CellsightError, NotFoundError
from cellsight.core.progress import on_stderr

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
    print(printable(f"{name}: {_state(status)}" + f"\n{status.message}" * bool(status.message)))
    for step in status.steps:
        print(f"  {step.name}: {step.done}/{step.total}")


def wait_for(client: "Client", run_id: str) -> None:
    from cellsight.client import require_success

    with on_stderr() as progress:
        run = client.wait(run_id, progress)
    require_success(run_id, run.status)


def _submit_sheet(
    client: "Client", path: Path, flags: Mapping[str, Any], key: str
) -> tuple[list[str], set[int]]:
    from cellsight.runs.samplesheet import read_local_sheet
    from cellsight.studies.requests import submit_sheet

    failures = set()

    def send(request: Any) -> str:
        name = request.options["sample"]
        request.idempotency_key = key and f"{key}/{len(request.member_runs)}/{name}"
        try:
            return client.send(request).id
        except CellsightError as error:
            complain("error", f"{name}: {error}")
            failures.add(error.exit_code)
            return ""

    runs = {
        name: run_id
        for name, run_id in submit_sheet(read_local_sheet(path, flags, remote=True), send).items()
        if run_id
    }
    for name, run_id in runs.items():
        print(f"{run_id}\t{name}")
    return list(runs.values()), failures


@with_run_flags
def submit(
    samplesheet: Annotated[
        Path | None, typer.Option(help="Submit each row. Other flags fill its blanks.")
    ] = None,
    wait: Wait = False,
    out: Annotated[Path | None, typer.Option(help="Wait, then download the results here.")] = None,
    extend: Annotated[str, typer.Option(help="Add these inputs to an earlier run.")] = "",
    idempotency_key: Annotated[
        str, typer.Option(help="The same key never starts a second run.")
    ] = "",
    **flags: Any,
) -> None:
    """Start a run on the cluster, and print its id."""
    client, failures = connect(), set[int]()
    if samplesheet:
        require_no_inputs(flags)
        run_ids, failures = _submit_sheet(client, samplesheet, given(flags), idempotency_key)
    else:
        run_ids = [client.submit(idempotency_key=idempotency_key, extend=extend, **given(flags)).id]
        print(run_ids[0], flush=True)
    for run_id in run_ids if wait or out else []:
        try:
            wait_for(client, run_id)
            if out:
                client.download(run_id, out / run_id if samplesheet else out)
        except CellsightError as error:
            complain("error", str(error))
            failures.add(error.exit_code)
    raise typer.Exit(min(failures, default=0))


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
            print(
                printable(
                    f"{run.id}  {run.created.ToDatetime():%Y-%m-%d %H:%M}  "
                    f"{_state(run.status):10}{run.sample}"
                )
            )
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
    for path in connect().download(run, out):
        print(path)


def retry(run: RunId, wait: Wait = False) -> None:
    """Continue a failed or cancelled run from what it had done."""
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
