"""Network namespaces on one switch, with no route to anywhere else. Making them takes root."""

import ctypes
import os
import subprocess
from contextlib import ExitStack, contextmanager

from needs import lacking
from programs import program


def _enter(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
        raise OSError(ctypes.get_errno(), "setns failed")


class Machine:
    """Its namespace lasts as long as a process that ends with the tests, however they end."""

    def __init__(self, number, held):
        self.address, self._cable = f"10.0.0.{number}", f"cable{number}"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; exec cat"], **pipes)
        assert held.enter_context(holder).stdout.readline(), "no namespace could be made"
        self.process = holder.pid

    @contextmanager
    def entered(self):
        """This thread is there, and so are the sockets, threads and processes that it starts."""
        with (
            open("/proc/thread-self/ns/net") as before,  # noqa: PTH123
            open(f"/proc/{self.process}/ns/net") as own,  # noqa: PTH123
        ):
            _enter(own)
            try:
                yield
            finally:
                _enter(before)

    def ip(self, *lines):
        with self.entered():
            command = [program("ip"), "-batch", "-"]
            subprocess.run(command, input="\n".join(lines), text=True, check=True)


class Network(Machine):
    """The machine that has the switch."""

    def __init__(self, held):
        super().__init__(1, held)
        self._held, self._count = held, 1
        self.ip("link add name switch type bridge", *_set_up(self, "switch"))

    def add(self):
        self._count += 1
        new = Machine(self._count, self._held)
        self.ip(f"link add name {new._cable} up type veth peer name eth0 netns {new.process}")
        new.ip(*_set_up(new, "eth0"))
        self.join(new)
        return new

    def join(self, machine):
        self.ip(f"link set {machine._cable} master switch")

    def cut_off(self, machine):
        """Its packets are lost, and neither side is told."""
        self.ip(f"link set {machine._cable} nomaster")


def _set_up(machine, device):
    return (
        f"address add {machine.address}/24 dev {device}",
        f"link set {device} up",
        "link set lo up",
    )


@contextmanager
def network():
    """The test itself is on the machine that this gives."""
    if os.geteuid():
        lacking("making network namespaces takes root")
    with ExitStack() as held, (made := Network(held)).entered():
        yield made
