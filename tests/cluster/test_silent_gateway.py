"""A connection that a firewall drops in silence ends by its deadline, and the client goes on."""

import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from cellsight import client as client_module
from cellsight.v1 import gateway_pb2 as api
from cellsight.v1 import gateway_pb2_grpc


class FallsSilent(gateway_pb2_grpc.GatewayServiceServicer):
    """Its first stream says nothing for as long as the client waits, up to a limit."""

    def __init__(self):
        self.was_hung_up_on = None

    def _keep_silent(self, context):
        if self.was_hung_up_on is None:
            self.was_hung_up_on = threading.Event()
            context.add_callback(self.was_hung_up_on.set)
            if not self.was_hung_up_on.wait(20):
                context.abort(grpc.StatusCode.DATA_LOSS, "The client would have waited for ever")

    def WatchRun(self, request, context):  # noqa: N802
        self._keep_silent(context)
        yield api.WatchRunResponse()

    def GetRun(self, request, context):  # noqa: N802
        return api.GetRunResponse(run={"id": request.id, "status": {"state": api.STATE_SUCCEEDED}})

    def CreateUpload(self, request, context):  # noqa: N802
        return api.CreateUploadResponse(reference="uploads/there-already")

    def CheckUpload(self, request, context):  # noqa: N802
        self._keep_silent(context)
        yield api.CheckUploadResponse()


@pytest.fixture
def client(monkeypatch):
    monkeypatch.setattr(client_module, "_CALL_SECONDS", 1)
    server = grpc.server(ThreadPoolExecutor(2))
    gateway_pb2_grpc.add_GatewayServiceServicer_to_server(FallsSilent(), server)
    client = client_module.Client(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}")
    server.start()
    yield client
    client.close()
    server.stop(0)


def test_a_silent_watch_ends_and_the_run_is_asked_for(client):
    assert client.wait("run").status.state == api.STATE_SUCCEEDED


def test_a_silent_check_of_an_upload_is_begun_again(client, tmp_path):
    (tmp_path / "counts.csv").write_text("content")
    assert client.upload(tmp_path / "counts.csv") == "uploads/there-already"
