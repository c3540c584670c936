"""A small disk for the stack's MinIO, which a test can really fill or make read-only.

It is a tmpfs in a mount namespace of its own, so it needs no privilege and no other process sees it.
"""

import errno
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from infra.local.processes import until

_SPARE_BYTES = 150_000_000


class SmallDisk:
    """It covers ``folder`` for the commands that start with ``inside``. Others see it at ``path``."""

    def __init__(self, processes, folder, n_bytes):
        self._folder = folder
        script = f'mount -t tmpfs -o size={n_bytes} tmpfs "$0" && exec sleep infinity'
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder]
        pid = processes.start("disk", command).pid
        processes.await_ready("disk", lambda: Path(f"/proc/{pid}/comm").read_text() == "sleep\n")
        self.inside = ["nsenter", f"--target={pid}", "--user", "--mount", "--preserve-credentials"]
        self.path = Path(f"/proc/{pid}/root{folder}")

    def fill(self):
        with (self.path / "filler").open("ab", buffering=0) as filler:
            try:
                while True:
                    filler.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def make_room(self):
        (self.path / "filler").unlink(missing_ok=True)

    def remount(self, mode):
        """``mode`` is `ro` or `rw`. The first is refused while a file is being written."""
        command = [*self.inside, "mount", "-o", f"remount,bind,{mode}", self._folder]
        until(lambda: subprocess.run(command, capture_output=True).returncode == 0, "the remount")


@contextmanager
def store_on_small_disk(stack):
    """Moves the store's data to a `SmallDisk` and back, which kills MinIO each time."""
    folder = stack.folder / "minio-data"
    stack.kill("minio")
    used = int(subprocess.check_output(["du", "-s", "--block-size=1", folder]).split()[0])
    disk = SmallDisk(stack, folder, used + _SPARE_BYTES)
    shutil.copytree(folder, disk.path, dirs_exist_ok=True)
    try:
        stack.start_minio(inside=disk.inside)
        yield disk
    finally:
        stack.kill("minio")
        # Removing the folder itself would take the disk off it.
        for child in folder.iterdir():
            shutil.rmtree(child)
        shutil.copytree(
            disk.path, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("filler")
        )
        stack.kill("disk")
        stack.start_minio()
