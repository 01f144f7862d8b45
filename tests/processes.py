"""Starts the servers that tests and benchmarks talk to, on loopback."""

import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(command, log=None, **options):
    """The process, which is killed as the block ends. Its output goes to the file `log`, if there is one."""
    with ExitStack() as stack:
        if log:
            options |= dict.fromkeys(("stdout", "stderr"), stack.enter_context(log.open("w")))
        process = stack.enter_context(subprocess.Popen(command, **options))
        stack.callback(process.kill)
        yield process


def wait_until(holds, despite=(), log=None):
    """Calls `holds` until it returns something true, where raising `despite` counts as false."""
    deadline, pause = time.monotonic() + 90, 0.02
    while True:
        with suppress(despite):
            if holds():
                return
        assert time.monotonic() < deadline, log.read_text()[-3000:] if log else "the wait ran out"
        time.sleep(pause)
        pause = min(pause * 1.2, 0.3)  # asking can cost as much as starting a process
