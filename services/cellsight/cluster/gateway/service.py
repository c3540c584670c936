"""`cellsight serve gateway`."""

import threading
from functools import partial

from cellsight.cluster.adapters import kafka
from cellsight.cluster.adapters.consumer import Consumer
from cellsight.cluster.adapters.rpc import is_loopback
from cellsight.cluster.adapters.s3_store import S3Store
from cellsight.cluster.adapters.server import STORE, STORE_WRITES, Server, Service
from cellsight.cluster.adapters.triton import IdleModels
from cellsight.cluster.chores import repeat
from cellsight.cluster.gateway.admission import Admission
from cellsight.cluster.gateway.api import Gateway
from cellsight.cluster.gateway.inbox.intake import Intake
from cellsight.cluster.gateway.inbox.watcher import Watcher
from cellsight.cluster.gateway.labs import Labs
from cellsight.cluster.gateway.submissions import Submissions
from cellsight.cluster.gateway.sweeper import Sweeper
from cellsight.cluster.gateway.trainings import Trainings
from cellsight.cluster.gateway.uploads import Uploads
from cellsight.cluster.models import Registry
from cellsight.cluster.runs import Runs
from cellsight.cluster.settings import ClusterSettings
from cellsight.core.errors import InputError
from cellsight.v1 import gateway_pb2, gateway_pb2_grpc


def serve_gateway(settings: ClusterSettings) -> None:
    if settings.labs_file is None and not is_loopback(settings.host):
        raise InputError(
            f"CELLSIGHT_HOST={settings.host}",
            "is beyond loopback, with no tokens",
            "Set CELLSIGHT_LABS_FILE",
        )
    stopping = threading.Event()
    labs = Labs(settings.labs_file)
    store = S3Store(settings, settings.bucket)
    broker = kafka.Broker(settings)
    runs = Runs(settings, store, broker)
    registry = Registry(store, S3Store(settings, settings.models_bucket))
    uploads = Uploads(settings, store)
    admission = Admission(runs)
    submissions = Submissions(runs, registry, uploads, admission)
    trainings = Trainings(settings, store, registry, uploads)
    gateway = Gateway(runs, submissions, admission, uploads, registry, trainings, stopping)
    inbox = Watcher(settings, store, Intake(runs, submissions, registry), labs)
    seconds_between = {
        Sweeper(runs).sweep: settings.sweep_seconds,
        trainings.tend: settings.sweep_seconds,
        inbox.take_in: min(settings.inbox_settle_seconds / 3, 5),
        IdleModels(settings).unload: settings.model_idle_seconds / 4,
        uploads.collect: settings.upload_keep_seconds / 4,
    }
    chores = [
        partial(repeat, chore, seconds, stopping) for chore, seconds in seconds_between.items()
    ]
    service = Service(
        name=gateway_pb2.DESCRIPTOR.services_by_name["GatewayService"].full_name,
        register=partial(gateway_pb2_grpc.add_GatewayServiceServicer_to_server, gateway),
        authenticate=labs.lab_of,
        broker=broker,
        checks={STORE: store.check, STORE_WRITES: store.check_writes, "kafka": broker.check},
        # An unready gateway gets no calls, and labs must be able to download and to delete.
        does_without=[STORE_WRITES],
        consumers=[Consumer(broker, kafka.INBOX, inbox.on_event, stopping)],
        chores=[*chores, partial(admission.run, stopping)],
    )
    try:
        Server(settings, service, stopping).serve()
    finally:
        broker.close()
