"""Boots an emulated arm64 guest with armtrace installed, and runs commands in it."""

import contextlib
import io
import shlex
import struct
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from branch_model import BranchPmu
from coresight_model import CoreSight
from qemu import Qemu
from spe_model import Model

LAB = Path(__file__).resolve().parent
KERNELS = ("6.1", "6.12")
BOOT_SECONDS = 300
# How long past a command's time limit a silent guest is taken to be merely slow.
GRACE_SECONDS = 30

# The protocol of boot/agent.c.
HEADER = struct.Struct("<II")
READY, STDOUT, STDERR, EXIT, TIMEOUT = range(5)


class GuestError(Exception):
    """The guest could not be built, did not boot, or died."""


class CommandFailed(subprocess.CalledProcessError):
    def __str__(self):
        return f"exit status {self.returncode}: {self.cmd}\n{_outputs(self)}"


class CommandTimedOut(subprocess.TimeoutExpired):
    def __str__(self):
        return f"killed after {self.timeout} s: {self.cmd}\n{_outputs(self)}"


def _outputs(error):
    return f"stdout: {error.stdout[-4000:]}\nstderr: {error.stderr[-4000:]}"


@contextlib.contextmanager
def staged(kernel):
    """Builds the checkout, and yields a directory that any number of guests can boot from."""
    build = LAB.parent.parent / "build" / "lab"
    build.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="run-", dir=build) as directory:
        if subprocess.run([LAB / "stage", kernel, directory], stdin=subprocess.DEVNULL).returncode:
            raise GuestError("the guest could not be built")
        yield Path(directory)


class Guest:
    """A context manager: the guest runs inside the block, and its disk is thrown away after.

    model is a dict of the model's load-time parameters, or None to leave the model unloaded.
    """

    def __init__(self, stage, kernel, *, el2=False, kpti=False, context=True, cpus=2, model=(),
                 append=""):
        self.stage = stage
        self.kernel = kernel
        self.el2 = el2
        self.context = context
        self.cpus = cpus
        self.symfs = stage / "symfs"
        home = Path(tempfile.mkdtemp(prefix="guest-", dir=stage))
        self.console = home / "console.log"
        self.share = home / "share"
        self.share.mkdir()
        self.share.chmod(0o777)
        self.model = Model(self, None if model is None else dict(model))
        self.coresight = CoreSight(self)
        self.branch_pmu = BranchPmu(self)
        self._machine = dict(el2=el2, kpti=kpti, cpus=cpus, append=append)
        self._qemu = None
        self._lock = threading.Lock()

    def __enter__(self):
        self.boot()
        return self

    def __exit__(self, *exception):
        self.stop()

    @property
    def alive(self):
        return self._qemu is not None

    def boot(self):
        """Starts from a fresh disk, ending the running guest if there is one."""
        self.stop()
        self._qemu = Qemu(self.stage, self.share, self.console, **self._machine)
        with self._fatal("at boot"):
            self._receive(time.monotonic() + BOOT_SECONDS)
            self.run("systemd-sysusers")
            self.model.prepare()

    def stop(self):
        if self._qemu:
            self._qemu.kill()
            self._qemu = None

    @contextlib.contextmanager
    def paused(self):
        """Freezes the guest and its clocks, so that no watchdog in it notices."""
        self._qemu.execute("stop")
        try:
            yield
        finally:
            self._qemu.execute("cont")

    def run(self, command, check=True, timeout=120):
        """Runs a bash command as root. Processes that it leaves behind keep running."""
        __tracebackhide__ = True
        streams = io.BytesIO(), io.BytesIO()
        status = self.stream(command, *streams, timeout)
        stdout, stderr = (stream.getvalue().decode(errors="replace") for stream in streams)
        if status is None:
            raise CommandTimedOut(command, timeout, stdout, stderr)
        if check and status != 0:
            raise CommandFailed(status, command, stdout, stderr)
        return subprocess.CompletedProcess(command, status, stdout, stderr)

    def stream(self, command, stdout, stderr, timeout=None):
        """Writes a command's output as it comes. Returns its status, or None on a time-out."""
        if not self.alive:
            raise GuestError("the guest is not running")
        request = command.encode(errors="surrogateescape")
        limit_ms = max(1, int(timeout * 1000)) if timeout else 0
        with self._lock, self._fatal(f"during: {command}"):
            deadline = timeout and time.monotonic() + timeout + GRACE_SECONDS
            self._qemu.port.sendall(HEADER.pack(limit_ms, len(request)) + request)
            while True:
                kind, payload = self._receive(deadline)
                if kind in (EXIT, TIMEOUT):
                    return int.from_bytes(payload, "little") if kind == EXIT else None
                stream = stdout if kind == STDOUT else stderr
                stream.write(payload)
                stream.flush()

    def put(self, path, text):
        """Writes text or bytes to a file in the guest, making its directory if need be."""
        with tempfile.NamedTemporaryFile(dir=self.share, prefix=".put-") as file:
            file.write(text.encode() if isinstance(text, str) else text)
            file.flush()
            self.run(f"mkdir -p {shlex.quote(str(Path(path).parent))} && "
                     f"cat /share/{Path(file.name).name} >{shlex.quote(str(path))}")

    def get(self, path):
        """Returns the bytes of a file in the guest."""
        with tempfile.NamedTemporaryFile(dir=self.share, prefix=".get-") as file:
            self.run(f"cat {shlex.quote(str(path))} >/share/{Path(file.name).name}")
            return file.read()

    def console_tail(self, lines=40):
        return "\n".join(self.console.read_text(errors="replace").splitlines()[-lines:])

    @contextlib.contextmanager
    def _fatal(self, when):
        """Ends the guest on any failure, since the channel is then out of step."""
        try:
            yield
        except (TimeoutError, EOFError, ConnectionResetError) as error:
            self.stop()
            what = "stopped answering" if isinstance(error, TimeoutError) else "died"
            raise GuestError(f"the guest {what} {when}\n{self.console_tail()}") from None
        except BaseException:
            self.stop()
            raise

    def _receive(self, deadline):
        kind, size = HEADER.unpack(self._read(HEADER.size, deadline))
        return kind, self._read(size, deadline)

    def _read(self, size, deadline):
        data = b""
        while len(data) < size:
            self._qemu.port.settimeout(max(deadline - time.monotonic(), 0.01) if deadline else None)
            piece = self._qemu.port.recv(size - len(data))
            if not piece:
                raise EOFError
            data += piece
        return data
