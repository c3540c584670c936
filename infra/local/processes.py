"""Named processes on loopback, kept by pid files so that only our own are ever stopped."""

import contextlib
import json
import os
import signal
import socket
import ssl
import subprocess
import time
import urllib.request
from pathlib import Path

TOOLS = Path(__file__).resolve().parents[2] / ".stack" / "tools"
BIN = TOOLS / "conda" / "bin"
# Places in `_stat`, by proc(5).
_STATE, _USER_TICKS, _SYSTEM_TICKS, _STARTED = 0, 11, 12, 19


def until(condition, what, seconds=120, pause=0.1):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what}")
        time.sleep(pause)
    return value


def get(url, ca_file=None):
    """Return the body if the answer is 200, else None."""
    handlers = [urllib.request.ProxyHandler({})]
    if ca_file:
        handlers.append(
            urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=ca_file))
        )
    try:
        with urllib.request.build_opener(*handlers).open(url, timeout=5) as response:
            return response.read().decode() or "ok"
    except OSError:
        return None


def _stat(pid):
    """Return the fields of /proc/PID/stat that follow the command's name, which may hold spaces."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def _start_time(pid):
    """It is None once the process has ended. With the pid, it tells ours from a later one."""
    try:
        fields = _stat(pid)
    except OSError:
        return None
    return None if fields[_STATE] == "Z" else fields[_STARTED]


def descendants(pid):
    """Return a process's children, and theirs."""
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        # A thread may end between the two looks.
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for child in map(int, listing.read_text().split()):
                found += [child, *descendants(child)]
    return found


def cpu_seconds(pid):
    """Sum the time of a process and its living descendants."""
    stats = map(_stat, [pid, *descendants(pid)])
    ticks = sum(int(fields[_USER_TICKS]) + int(fields[_SYSTEM_TICKS]) for fields in stats)
    return ticks / os.sysconf("SC_CLK_TCK")


class Processes:
    # In sessions of their own, they outlive the terminal that started them.
    detached = True
    # Another address is only for a network namespace of one's own.
    host = "127.0.0.1"

    def __init__(self, folder):
        self.folder = Path(folder).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self._children = []

    def port(self, name):
        """Return a free port that stays this name's, below those that the system hands out itself."""
        file = self.folder / "ports.json"
        ports = json.loads(file.read_text()) if file.exists() else {}
        candidate = 15000 + os.getpid() % 150 * 100
        while name not in ports:
            candidate += 1
            with socket.socket() as probe, contextlib.suppress(OSError):
                probe.bind((self.host, candidate))
                if candidate not in ports.values():
                    ports[name] = candidate
                    file.write_text(json.dumps(ports))
        return ports[name]

    def address(self, name):
        return f"{self.host}:{self.port(name)}"

    def log(self, name):
        return self.folder / f"{name}.log"

    def pid(self, name):
        file = self.folder / f"{name}.pid"
        pid, started = file.read_text().split() if file.exists() else (0, "")
        return int(pid) if _start_time(pid) == started else None

    def start(self, name, command, environment=None):
        if self.pid(name):
            return None
        inherited = {
            k: v for k, v in os.environ.items() if not k.startswith(("CELLSIGHT_", "AWS_"))
        }
        quiet = {
            "ORT_DISABLE_TELEMETRY": "1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "MINIO_UPDATE": "off",
        }
        with self.log(name).open("ab") as log:
            child = subprocess.Popen(
                [str(word) for word in command],
                env=inherited | quiet | {k: str(v) for k, v in (environment or {}).items()},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=self.detached,
                process_group=None if self.detached else 0,
            )
        self._children = [c for c in self._children if c.poll() is None] + [child]
        (self.folder / f"{name}.pid").write_text(f"{child.pid} {_start_time(child.pid)}")
        return child

    def await_ready(self, name, condition):
        def ready():
            if not self.pid(name):
                raise RuntimeError(f"{name} ended:\n{self.log(name).read_text()[-3000:]}")
            return condition()

        until(ready, f"{name} to be ready")

    def stop(self, *names, number=signal.SIGTERM):
        pids = {name: pid for name in names if (pid := self.pid(name))}
        for pid in pids.values():
            os.kill(pid, number)
        with contextlib.suppress(TimeoutError):
            until(lambda: not any(map(self.pid, pids)), "processes to stop", 30)
        # Each leads a group of its own, which holds whatever it left behind.
        for pid in pids.values():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
        until(lambda: not any(map(self.pid, pids)), "processes to die")

    def running(self):
        return [file.stem for file in self.folder.glob("*.pid") if self.pid(file.stem)]
