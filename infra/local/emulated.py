"""A cluster with one real node, which is a guest under QEMU's software emulation.

A kubelet changes settings of its machine's kernel, so it gets a kernel of its own. The control plane and
DNS run natively. All of it needs a network namespace of its own, as `make pods` gives it.
"""

import shutil
import subprocess

from infra.local.kubernetes import SERVICE_ADDRESSES, ControlPlane
from infra.local.processes import BIN, TOOLS, until

HOST, GUEST = "192.168.77.1", "192.168.77.2"
_PODS = "10.244.0.0/24"
# What node/build.sh has made.
_BUILT = TOOLS.parent / "node"
_LIBRARIES = _BUILT / "root/usr/lib/x86_64-linux-gnu"
_KERNEL_OPTIONS = (
    "console=ttyS0 root=/dev/nvme0n1 rootwait rw devtmpfs.mount=1 mitigations=off loglevel=5 panic=-1",
    # Without this, the guest soon distrusts its clock, and falls back on a far slower one.
    "tsc=reliable",
    f"HOST={HOST} GUEST={GUEST} PODS={_PODS}",
    "init=/usr/bin/catatonit -- /sbin/guest-init",
)


def connect_guest():
    """Make the link between this namespace and the guest, and route pods and Services over it."""
    if subprocess.check_output(["ip", "-oneline", "address"]):
        raise RuntimeError(
            "This network namespace is in use. Run `make pods`, which makes a new one"
        )
    for command in (
        "link set lo up",
        "tuntap add tap0 mode tap",
        f"address add {HOST}/24 dev tap0",
        "link set tap0 up",
        f"route add {_PODS} via {GUEST}",
        f"route add {SERVICE_ADDRESSES} via {GUEST}",
    ):
        subprocess.run(["ip", *command.split()], check=True)


class EmulatedCluster(ControlPlane):
    host = HOST

    def _start_dns(self):
        kubeconfig = self.folder / "admin.kubeconfig"
        (self.folder / "Corefile").write_text(
            f".:53 {{\n bind {HOST}\n errors\n"
            f" kubernetes cluster.local in-addr.arpa {{\n kubeconfig {kubeconfig} admin\n }}\n}}\n"
        )
        self.start("dns", [TOOLS / "dns/bin/coredns"])

    def _write_kubelets_disk(self):
        files = self.folder / "kubelet"
        files.mkdir()
        for program in ("kubelet", "kube-proxy"):
            shutil.copy(BIN / program, files)
        config = self.call("kubectl", "config", "view", "--flatten", "--raw").stdout
        (files / "kubeconfig").write_text(config)
        disk = self.folder / "kubelet.img"
        subprocess.run(["mkfs.ext4", "-q", "-d", files, disk, "1G"], check=True)
        return disk

    def _boot(self):
        root = _BUILT / "root"
        # The emulator is the guest's own, so it runs with the guest's libraries.
        command = [_LIBRARIES / "ld-linux-x86-64.so.2", "--library-path", _LIBRARIES]
        command += [root / "usr/bin/qemu-system-x86_64", "-nodefaults", "-no-reboot"]
        command += ["-L", root / "usr/share/qemu", "-L", root / "usr/share/seabios"]
        command += ["-accel", "tcg,thread=multi,tb-size=1024", "-machine", "q35"]
        command += ["-cpu", "Westmere", "-smp", "2", "-m", "12G"]
        command += ["-display", "none", "-serial", "stdio", "-device", "virtio-rng-pci"]
        command += ["-kernel", root / "vmlinuz", "-append", " ".join(_KERNEL_OPTIONS)]
        command += ["-netdev", "tap,id=net,ifname=tap0,script=no,downscript=no"]
        command += ["-device", "virtio-net-pci,netdev=net,romfile=", "-device", "nvme,serial=disks"]
        disks = [_BUILT / "root.img", _BUILT / "images.img", self._write_kubelets_disk()]
        for number, disk in enumerate(disks, 1):
            # What the guest writes goes to a temporary snapshot.
            command += ["-drive", f"file={disk},format=raw,if=none,id=disk{number},snapshot=on"]
            command += ["-device", f"nvme-ns,drive=disk{number},nsid={number}"]
        self.start("guest", command, {"QEMU_MODULE_DIR": _LIBRARIES / "qemu"})

    def _is_node_ready(self):
        if not self.pid("guest"):
            raise RuntimeError(f"The guest ended:\n{self.log('guest').read_text()[-3000:]}")
        waiting = ["wait", "node/guest", "--for=condition=Ready", "--timeout=10s"]
        return not self.call("kubectl", *waiting, check=False).returncode

    def up(self):
        super().up()
        self._start_dns()
        self._boot()
        until(self._is_node_ready, "the node", seconds=600, pause=3)
        self.call("kubectl", "taint", "node", "guest", "node.kubernetes.io/not-ready-")

    def down(self):
        self.stop("guest", "dns")
        super().down()
