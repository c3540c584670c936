"""`cellsight serve gateway`."""

from functools import partial

from cellsight.cluster.models import Registry
from cellsight.cluster.runs import Runs
from cellsight.gateway.api import SERVICE, Gateway
from cellsight.gateway.chores import repeat
from cellsight.gateway.inbox import Inbox
from cellsight.gateway.labs import Labs
from cellsight.gateway.submissions import Submissions
from cellsight.gateway.sweeper import Sweeper
from cellsight.gateway.trainings import Trainings
from cellsight.runtime import kafka
from cellsight.runtime.cluster_settings import ClusterSettings
from cellsight.runtime.errors import InputError
from cellsight.runtime.rpc import is_loopback
from cellsight.runtime.s3_store import S3Store
from cellsight.runtime.server import Server


def serve_gateway(settings: ClusterSettings) -> None:
    if settings.labs_file is None and not is_loopback(settings.host):
        raise InputError(
            f"CELLSIGHT_HOST={settings.host}",
            "is beyond loopback, with no tokens",
            "Set CELLSIGHT_LABS_FILE",
        )
    labs, server = Labs(settings.labs_file), Server(settings)
    store, broker = S3Store(settings, settings.bucket), kafka.Broker(settings)
    runs, registry = (
        Runs(settings, store, broker),
        Registry(store, S3Store(settings, settings.models_bucket)),
    )
    submissions, trainings = Submissions(runs, registry), Trainings(settings, store, registry)
    gateway = Gateway(runs, submissions, registry, trainings, server.stopping)
    inbox = Inbox(runs, submissions, registry, labs)
    jobs = [
        partial(repeat, Sweeper(runs, submissions).sweep, settings.sweep_seconds, server.stopping),
        partial(repeat, trainings.tend, settings.sweep_seconds, server.stopping),
        partial(repeat, inbox.take_in, min(settings.inbox_settle_seconds / 3, 5), server.stopping),
        partial(kafka.consume, settings, kafka.INBOX, inbox.on_event, server.stopping),
    ]
    checks = {"store": store.check, "kafka": broker.check}
    try:
        server.serve(
            SERVICE, gateway.methods(), labs.lab_of, checks, store.require_conditional_writes, jobs
        )
    finally:
        broker.close()
