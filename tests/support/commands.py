"""Running the real `gatecap` command."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

GATECAP = str(Path(sys.executable).parent / "gatecap")


def gatecap(*arguments, expect=0, env=None, **options) -> subprocess.CompletedProcess:
    """Run to the end, and hold the exit status to `expect`."""
    done = subprocess.run(
        [GATECAP, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        **options,
    )
    assert done.returncode == expect, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


@contextmanager
def reviewing(*arguments):
    """A real `gatecap review`. Gives the address that it prints."""
    command = [GATECAP, "review", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()
    assert server.returncode == 0
