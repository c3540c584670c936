"""JSON logs, and every metric that the services export."""

import logging
import sys

import structlog
from prometheus_client import Counter, Gauge, Histogram

TASKS = Counter("cellsight_tasks", "Deliveries handled, by outcome.", ["stage", "outcome"])
TASK_SECONDS = Histogram(
    "cellsight_task_seconds",
    "Time of a task that succeeded.",
    ["stage"],
    buckets=(0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000),
)
TASK_AGE = Gauge("cellsight_task_age_seconds", "Age of the task in hand, or zero.", ["lane"])
TASK_DEADLINE = Gauge(
    "cellsight_task_deadline_seconds", "The age at which the task in hand is stopped.", ["lane"]
)
IN_GROUP = Gauge("cellsight_consumer_in_group", "Whether Kafka counts this consumer.", ["topic"])
DEPENDENCY_UP = Gauge("cellsight_dependency_up", "Whether a dependency answers.", ["dependency"])
REQUESTS = Counter("cellsight_requests", "gRPC calls, by status.", ["method", "code"])
# The gateway exports these, since a stage may be scaled to zero.
LAG = Gauge("cellsight_consumer_lag", "Messages not yet committed.", ["topic"])
DEAD_LETTERS = Gauge("cellsight_dead_letters", "Messages that the dead-letter topic holds.")
ACTIVE_RUNS = Gauge("cellsight_active_runs", "Runs that haven't ended.")
QUEUED_RUNS = Gauge("cellsight_queued_runs", "Runs that wait for their turn.", ["lab"])
STALLED_RUNS = Gauge("cellsight_stalled_runs", "Runs whose tasks were lost, or have no worker.")
OPEN_CALLS = Gauge("cellsight_open_calls", "gRPC calls in progress.", ["lab", "kind"])
REFUSED_CALLS = Counter("cellsight_refused_calls", "Calls past a lab's limit.", ["lab", "kind"])
LABS_FILE_OK = Gauge("cellsight_labs_file_ok", "Whether the labs file is sound.", ["file"])


def log_as_json(service: str) -> None:
    """Log one JSON object a line on standard output, from libraries' loggers too."""
    shared: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
        lambda _logger, _method, event: {"service": service, **event},
        structlog.processors.format_exc_info,
    ]
    as_json = structlog.processors.JSONRenderer()
    structlog.configure([*shared, as_json], logger_factory=structlog.WriteLoggerFactory(sys.stdout))
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(as_json, foreign_pre_chain=shared))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    # It logs every reconnection, and urllib3 would log presigned URLs.
    for noisy in ("kafka", "urllib3"):
        logging.getLogger(noisy).setLevel(logging.CRITICAL)
