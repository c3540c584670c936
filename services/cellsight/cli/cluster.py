"""The operator's commands: `cellsight serve` and `cellsight cluster`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from cellsight.cli.common import needs_extra, new_app, print_json
from cellsight.core.progress import LogLines

if TYPE_CHECKING:
    from cellsight.cluster.settings import ClusterSettings

app = new_app("Set up and look after the services.")

Service = Literal[
    "ingest", "doublets", "expression", "imaging", "annotation", "reporting", "gateway"
]
Lab = Annotated[str, typer.Argument(help="The lab's name.")]


def _settings() -> "ClusterSettings":
    from cellsight.cluster.settings import ClusterSettings
    from cellsight.core.settings import from_environment

    return from_environment(ClusterSettings)


def serve(service: Service) -> None:
    """Run one service until SIGTERM. Its settings are CELLSIGHT_* variables."""
    with needs_extra("cluster"):
        from cellsight.cluster.telemetry import log_as_json

        if service == "gateway":
            from cellsight.cluster.gateway.service import serve_gateway
        else:
            from cellsight.cluster.worker.service import serve_stage

    settings = _settings()
    log_as_json(service)
    if service == "gateway":
        serve_gateway(settings)
    else:
        serve_stage(service, settings)


@app.command()
def init(
    patience: Annotated[float, typer.Option(help="Seconds to wait for Kafka and the store.")] = 120,
) -> None:
    """Create topics, buckets and the inbox's notification, and push the built-in models."""
    with needs_extra("cluster"):
        from cellsight.cluster.retry import retry_outages
        from cellsight.cluster.setup import initialise

    progress = LogLines()
    retry_outages(
        partial(initialise, _settings(), progress),
        first_pause=0.5,
        patience=patience,
        report=lambda error: progress.log(str(error)),
    )


@app.command()
def token(lab: Lab) -> None:
    """Make a token for a lab, and the line that admits it."""
    with needs_extra("cluster"):
        from cellsight.cluster.gateway.labs import new_token

    secret, line = new_token(lab)
    print_json({"token_for_the_lab": secret, "line_for_the_labs_file": line})


@app.command()
def policy(lab: Lab, bucket: str = "cellsight") -> None:
    """Print the S3 policy for a lab's inbox."""
    with needs_extra("cluster"):
        from cellsight.cluster.gateway.labs import require_lab_name
        from cellsight.cluster.setup import inbox_policy

    require_lab_name(lab)
    print_json(inbox_policy(bucket, lab))


@app.command()
def smoke(grid: Annotated[str, typer.Option(help="ROWSxCOLUMNS of the chip.")] = "10x10") -> None:
    """Submit the demo to CELLSIGHT_GATEWAY, check its results and delete it."""
    with needs_extra("cluster"):
        from cellsight.cli.smoke import submit_demo

    print(submit_demo(grid, LogLines()))


@app.command(hidden=True)
def train_job(lab: str, training: str) -> None:
    """What a training Job runs."""
    from cellsight.cluster.training_job import run_job
    from cellsight.cluster.trainings import TrainingKeys

    run_job(_settings(), TrainingKeys(lab, training))
