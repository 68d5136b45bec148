"""Runs Triton until it exits or standard input is readable, and leaves nothing of it behind.

Usage: python keeper.py SCRATCH COMMAND...

This is a process of its own so that it can clean up after a gateway that was killed. Then standard
input closes without a word, and the folder SCRATCH, if it is not empty text, is removed too.
"""

import ctypes
import os
import select
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

assert sys.platform == "linux"  # as Triton is; mypy reads no further on other systems

_POLL_INTERVAL = 0.1
_PR_SET_CHILD_SUBREAPER = 36


def main(scratch: str, *command: str) -> None:
    # A service manager signals every process at once, and this one must be the last to go.
    signal.signal(signal.SIGTERM, lambda *_: None)
    # Adopt the server's orphans. In a container there may be no init to collect them.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    memory = f"gatecap_triton_{uuid4().hex}_"
    server = subprocess.Popen(
        [*command, f"--backend-config=python,shm-region-prefix-name={memory}"],
        stdin=subprocess.DEVNULL,
        process_group=0,
    )
    abandoned = False
    while server.poll() is None:
        if select.select([sys.stdin], [], [], _POLL_INTERVAL)[0]:
            abandoned = not sys.stdin.read()
            break

    # The models' stub processes outlive the server and ignore SIGTERM.
    with suppress(ProcessLookupError):
        os.killpg(server.pid, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            os.wait()
    for file in Path("/dev/shm").glob(f"{memory}*"):
        file.unlink(missing_ok=True)
    if abandoned and scratch:
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
