"""The emulator's process, with its console, its monitor and the port to the guest's agent."""

import json
import socket
import subprocess

MEMORY_MIB = 1536


def _quoted(path):
    return str(path).replace(",", ",,")


class Qemu:
    def __init__(self, stage, share, console, *, el2, kpti, cpus, append):
        self.port, port_end = socket.socketpair()
        self._monitor, monitor_end = socket.socketpair()
        self._monitor.settimeout(60)
        self._replies = self._monitor.makefile()
        self._negotiated = False
        # An oops must fail the test that caused it, not a later one.
        cmdline = ("console=ttyAMA0 loglevel=5 systemd.show_status=error panic=-1 oops=panic "
                   f"kpti={int(kpti)} {append}")
        command = [
            # The guest must not outlive a harness that is killed.
            "setpriv", "--pdeathsig", "KILL",
            "qemu-system-aarch64", "-nodefaults", "-display", "none", "-no-reboot",
            "-accel", "tcg,thread=multi", "-cpu", "neoverse-n1",
            "-M", f"virt,gic-version=3,virtualization={'on' if el2 else 'off'}",
            "-smp", str(cpus), "-m", str(MEMORY_MIB), "-nic", "none",
            "-kernel", stage / "Image", "-initrd", stage / "initrd", "-append", cmdline,
            "-drive", f"file={_quoted(stage / 'root.img')},format=raw,if=virtio,snapshot=on",
            "-virtfs", f"local,path={_quoted(share)},mount_tag=share,security_model=none",
            "-serial", "stdio",
            "-chardev", f"socket,id=agent,fd={port_end.fileno()}",
            "-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=agent",
            "-chardev", f"socket,id=monitor,fd={monitor_end.fileno()}",
            "-mon", "monitor,mode=control",
        ]
        with port_end, monitor_end, open(console, "ab") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                pass_fds=[port_end.fileno(), monitor_end.fileno()], start_new_session=True)

    def execute(self, name):
        """Gives the monitor a command that has no arguments, and waits for it to finish."""
        if not self._negotiated:
            self._negotiated = True
            self.execute("qmp_capabilities")
        self._monitor.sendall(json.dumps({"execute": name}).encode())
        for line in self._replies:
            reply = json.loads(line)
            if "return" in reply:
                return
            if "error" in reply:
                raise RuntimeError(f"QEMU refused {name}: {reply['error']}")
        raise EOFError("QEMU has ended")

    def kill(self):
        self._process.kill()
        self._process.wait()
        for channel in self.port, self._replies, self._monitor:
            channel.close()
