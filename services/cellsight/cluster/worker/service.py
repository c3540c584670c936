"""`cellsight serve STAGE`: a stage's gRPC service and Kafka consumers."""

import hmac
import threading
from functools import partial
from typing import Any

from cellsight.cluster.adapters.calls import Caller
from cellsight.cluster.adapters.consumer import Consumer
from cellsight.cluster.adapters.kafka import Broker, lanes_of
from cellsight.cluster.adapters.rpc import AccessError, is_loopback
from cellsight.cluster.adapters.s3_store import S3Store
from cellsight.cluster.adapters.server import STORE, STORE_WRITES, Server, Service
from cellsight.cluster.chores import repeat
from cellsight.cluster.runs import Runs
from cellsight.cluster.settings import ClusterSettings
from cellsight.cluster.worker.executor import WITH_INFERENCE, Executor
from cellsight.cluster.worker.handler import Handler, StoppingError
from cellsight.cluster.worker.scratch import OutputCache
from cellsight.core.errors import ConflictError, InputError, OutageError
from cellsight.v1 import stages_pb2, stages_pb2_grpc

_TRIM_SECONDS = 60


class StageServicer:
    """The six stages' services differ only in their names."""

    def __init__(self, stage: str, handler: Handler) -> None:
        self._stage = stage
        self._handler = handler
        self._service = f"{stage.title()}Service"
        self.full_name = f"{stages_pb2.DESCRIPTOR.package}.{self._service}"

    def register(self, server: Any) -> None:
        getattr(stages_pb2_grpc, f"add_{self._service}Servicer_to_server")(self, server)

    def Perform(self, request: Any, _: Caller) -> Any:  # noqa: N802
        delivery = request.delivery
        if fault := self._handler.fault_of(delivery):
            raise InputError("The delivery", fault, "See protos/cellsight/v1/stages.proto")
        try:
            done = self._handler.handle(delivery)
        except StoppingError:
            raise OutageError(self._stage, "is stopping") from None
        if done is None:
            raise ConflictError(
                delivery.run_id, "has ended, or doesn't exist", "Ask the gateway for its status"
            )
        return getattr(stages_pb2, f"{self._service}PerformResponse")(done=done)


def serve_stage(stage: str, settings: ClusterSettings) -> None:
    credential = settings.service_token.get_secret_value()
    if not credential and not is_loopback(settings.host):
        raise InputError(
            f"CELLSIGHT_HOST={settings.host}",
            "is beyond loopback, with no credential",
            "Set CELLSIGHT_SERVICE_TOKEN",
        )

    def authenticate(token: str) -> str:
        if credential and not hmac.compare_digest(token.encode(), credential.encode()):
            raise AccessError(stage, "needs the service credential", "Labs use the gateway")
        return "service"

    stopping = threading.Event()
    store = S3Store(settings, settings.bucket)
    broker = Broker(settings)
    runs = Runs(settings, store, broker)
    executors = {lane: Executor(settings, stage, lane) for lane in lanes_of(stage)}
    handlers = {lane: Handler(stage, runs, executors[lane], stopping) for lane in executors}
    servicer = StageServicer(stage, handlers[stage])

    def check_writes() -> None:
        store.check_writes()
        for handler in handlers.values():
            handler.check_writes()

    checks = {STORE: store.check, STORE_WRITES: check_writes, "kafka": broker.check}
    if stage in WITH_INFERENCE:
        from cellsight.cluster.adapters.triton import Replicas

        checks["triton"] = Replicas(settings).check
    service = Service(
        name=servicer.full_name,
        register=servicer.register,
        authenticate=authenticate,
        broker=broker,
        checks=checks,
        consumers=[
            Consumer(broker, lane, handlers[lane].on_message, stopping) for lane in handlers
        ],
        chores=[partial(repeat, OutputCache(settings).trim, _TRIM_SECONDS, stopping)],
    )
    executors[stage].start()
    try:
        Server(settings, service, stopping).serve()
    finally:
        for executor in executors.values():
            executor.stop()
        broker.close()
