"""Running the real `gatecap` command."""

import os
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import typer

from gatecap_client import cli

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


def in_process(*arguments):
    """The real command, spared the seconds that importing torch takes. Errors are raised."""
    if "torch" in sys.modules:
        _keep_onnx_registry()
    return typer.main.get_command(cli.app).main(list(map(str, arguments)), standalone_mode=False)


@cache
def _keep_onnx_registry():
    """Torch builds the same table of operators for each graph, in a quarter of an export's time."""
    from torch.onnx._internal.exporter._registration import ONNXRegistry

    ONNXRegistry.from_torchlib = staticmethod(cache(ONNXRegistry.from_torchlib))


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
