"""How a service starts, stops and answers its probes."""

import json
import os
import signal
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from cellsight.cluster.adapters.probes import ProbeServer
from infra.local.processes import Processes, descendants, get, until
from infra.local.stack import CELLSIGHT

AS_FIRST_PROCESS = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child"]


def can_unshare():
    return sys.platform == "linux" and not subprocess.run([*AS_FIRST_PROCESS, "true"]).returncode


@pytest.mark.skipif(not can_unshare(), reason="needs Linux's user namespaces")
def test_a_containers_first_process_ends_on_sigterm_while_it_starts(tmp_path, closed_address):
    processes = Processes(tmp_path)
    environment = {
        "CELLSIGHT_S3_ENDPOINT": f"http://{closed_address}",
        "CELLSIGHT_S3_ACCESS_KEY": "a",
        "CELLSIGHT_S3_SECRET_KEY": "b",
        "CELLSIGHT_KAFKA_SERVERS": closed_address,
        "CELLSIGHT_TRITON": closed_address,
        "CELLSIGHT_PORT": 0,
        "CELLSIGHT_METRICS_PORT": 0,
    }
    command = [*AS_FIRST_PROCESS, *CELLSIGHT, "serve", "gateway"]
    container = processes.start("gateway", command, environment)
    try:
        pid, *_ = until(lambda: descendants(container.pid), "the first process")
        libraries = Path(f"/proc/{pid}/maps")
        until(lambda: "pydantic_core" in libraries.read_text(), "its first imports")
        os.kill(pid, signal.SIGTERM)
        assert container.wait(20) == 128 + signal.SIGTERM
    finally:
        processes.stop("gateway", number=signal.SIGKILL)


def test_a_probe_that_has_timed_out_leaves_nothing_in_the_log(capfd):
    asked, hung_up = threading.Event(), threading.Event()

    def slowly():
        asked.set()
        return hung_up.wait()

    with ProbeServer("127.0.0.1", 0, {"/livez": slowly}) as server:
        # Leaving the block then waits for the handlers.
        server.daemon_threads = False
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        with socket.create_connection(server.server_address) as kubelet:
            kubelet.sendall(b"GET /livez HTTP/1.1\r\n\r\n")
            asked.wait()
            # Closing then resets the connection.
            kubelet.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        hung_up.set()
        answer = get(f"http://127.0.0.1:{server.server_port}/livez")
        server.shutdown()
    assert answer == "ok"
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("module", "unused"),
    [
        ("worker.service", {"pandas", "scipy", "onnx", "PIL", "tritonclient"}),
        ("worker.task_process", {"pandas", "scipy", "onnx", "PIL", "tritonclient", "kafka"}),
        (
            "gateway.service",
            {"anndata", "sklearn", "matplotlib", "cv2", "onnxruntime", "kubernetes"},
        ),
    ],
)
def test_a_service_starts_without_the_libraries_that_it_does_not_use(module, unused):
    code = (
        f"import json, sys, cellsight.cli.main, cellsight.cluster.{module};"
        "print(json.dumps(list(sys.modules)))"
    )
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert not unused.intersection(loaded)
