"""The `gatecap` command. Subcommands come from entry points and load only when called."""

import gc
import glob
import io
import logging
import os
import re
import sys
from collections.abc import Iterator, Sequence
from importlib.metadata import entry_points, version
from itertools import pairwise
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from gatecap import GatecapError, SetupError

BAD_SETUP = 2
# Flags whose value is text or a pattern, and never a path.
_VERBATIM = ("--api-key", "--ban", "--cors-origin", "--exclude", "--prefix", "--trigger")
_PLACEHOLDERS = {"int": "N", "float": "NUMBER", "str": "TEXT"}


class _Subcommand(NamedTuple):
    summary: str
    extra: str | None = None  # the optional dependencies that it needs


_SUBCOMMANDS = {
    "caption": _Subcommand("Caption photos and folders."),
    "review": _Subcommand("Accept, correct or reject a job's captions, on a local page."),
    "explain": _Subcommand("Show why a photo got its caption.", "train"),
    "serve": _Subcommand("Run the gRPC and HTTP gateway."),
    "adapt": _Subcommand("Teach the model your sentences, names or captioned photos.", "train"),
    "train": _Subcommand("Train a model on unpaired text.", "train"),
    "export": _Subcommand("Write a bundle, which is also a Triton model repository.", "train"),
    "evaluate": _Subcommand("Score captions against references.", "evaluate"),
    "analyse": _Subcommand("Break captions down as Honda et al. do.", "evaluate"),
    "ablate": _Subcommand("Train and score the ablations of Honda et al.", "train"),
    "study": _Subcommand("Compare image representations as Madhyastha et al. do.", "train"),
}


class _LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(_SUBCOMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        """A stand-in, enough for the list in --help."""
        known = _SUBCOMMANDS.get(cmd_name)
        return known and TyperCommand(cmd_name, help=known.summary)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, _, rest = super().resolve_command(ctx, args)
        loaded = entry_points(group="gatecap.commands")[str(name)].load()
        gc.freeze()  # modules are never garbage, and scanning them slows the start and the exit
        return name, typer.main.get_command(loaded), rest


app = typer.Typer(
    cls=_LazyGroup, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)


def _placeholder(option: TyperOption | TyperArgument, ctx: Any) -> str | None:
    """What --help shows after a name: what to type there, and nothing for a switch."""
    if isinstance(option, TyperArgument) or option.is_flag:
        return None
    kind = re.sub(r"[<>\]]|list\[| range", "", option.display_type(ctx))
    return option.metavar or (kind if "|" in kind else _PLACEHOLDERS.get(kind, kind.upper()))


# Typer shows Python's types, such as <bool> and <list[str]>, and has no setting against it.
for _kind in (TyperOption, TyperArgument):
    _kind.display_type_rich = _placeholder  # type: ignore[assignment]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"gatecap {version('gatecap')}")
        raise typer.Exit


@app.callback()
def _root(
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    """Caption photos with a model trained on unpaired text, with a gate on every word."""


class _StderrHandler(logging.Handler):
    """Looks up `sys.stderr` each time, since a progress bar replaces it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def expand_wildcards(arguments: Sequence[str]) -> Iterator[str]:
    """What Windows' shells leave to the program. Typer's own way would expand `--exclude *.png`."""
    for flag, argument in pairwise(["", *arguments]):
        if flag in _VERBATIM or argument.startswith("-") or os.path.lexists(argument):
            yield argument
        else:
            pattern = os.path.expanduser(argument)  # noqa: PTH111
            yield from sorted(glob.glob(pattern, recursive=True)) or [pattern]  # noqa: PTH207


def _run() -> None:
    arguments = sys.argv[1:]
    if sys.platform == "win32":
        arguments = list(expand_wildcards(arguments))
    try:
        app(arguments, prog_name="gatecap")
    except ModuleNotFoundError as error:
        known = _SUBCOMMANDS.get(sys.argv[1])
        if known is None or known.extra is None:
            raise
        raise SetupError(
            f"`gatecap {sys.argv[1]}` needs {error.name}, which is not installed. "
            f'In a clone of gatecap, run: pip install ".[{known.extra}]"'
        ) from error


def main() -> None:
    # Windows would write a file or a pipe in its code page, and fail at any other letter.
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    for package in ("gatecap", "gatecap_client", "gatecap_trainer"):
        logger = logging.getLogger(package)
        logger.addHandler(_StderrHandler())
        logger.setLevel(logging.INFO)
        logger.propagate = False
    try:
        _run()
    except GatecapError as error:
        print(f"gatecap: {error}", file=sys.stderr)
        sys.exit(BAD_SETUP)
