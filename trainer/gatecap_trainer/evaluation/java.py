"""Running the Java programs that come with pycocoevalcap."""

import os
import subprocess
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from gatecap.errors import SetupError

# Under other locales METEOR writes decimal commas and Turkish lower-cases "I" to a dotless "ı".
_NEUTRAL = "-Duser.language=en -Duser.country=US -Dfile.encoding=UTF-8 -Dsun.stdout.encoding=UTF-8"


@cache
def has_java() -> bool:
    """Runs it, since macOS has a `java` that only offers to install one."""
    try:
        return subprocess.run(["java", "-version"], capture_output=True).returncode == 0
    except OSError:
        return False


def run_java(program: str, *arguments: str, stdin: str = "") -> str:
    """Run in pycocoevalcap's folder for `program`, writing nothing there. Returns the output."""
    spec = find_spec(f"pycocoevalcap.{program}")
    if spec is None or not spec.submodule_search_locations:
        raise ModuleNotFoundError(name="pycocoevalcap")
    # This variable overrides the command line, and its last setting wins.
    options = f"{os.environ.get('_JAVA_OPTIONS', '')} {_NEUTRAL}"
    done = subprocess.run(
        ["java", *arguments],
        cwd=Path(next(iter(spec.submodule_search_locations))),
        env=os.environ | {"_JAVA_OPTIONS": options},
        input=stdin.encode(errors="replace"),
        capture_output=True,
    )
    if done.returncode != 0:
        lines = (done.stderr + done.stdout).decode(errors="replace").splitlines()
        cause = next((line for line in lines if "Error" in line or "Exception" in line), None)
        raise SetupError(
            f"Java failed in pycocoevalcap's {program}: {cause or f'exit {done.returncode}'}. "
            "Check that Java 8 or later works and has 2 GB free, or leave meteor out of --metrics."
        )
    return done.stdout.decode(errors="replace")
