"""The options that several commands have in common."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from gatecap.errors import SetupError

_FIGURE_SUFFIXES = (".png", ".svg", ".pdf")

RecipeName = Annotated[
    str,
    typer.Argument(
        metavar="RECIPE",
        help="default, shipped, honda-web, honda-small, honda-a, honda-b, or a file.",
    ),
]
TEXT_FILES = typer.Option(help="Files or folders of sentences: txt, gz, CSV, TSV or JSON.")
TextFiles = Annotated[list[Path], TEXT_FILES]
Column = Annotated[str | None, typer.Option(help="The column or field that holds the sentences.")]
Encoding = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Of --text, such as cp1250.", show_default="detected"),
]
NotObjects = Annotated[
    list[str] | None,
    typer.Option(metavar="WORDS", help="Never treat these as objects. Commas part them."),
]
Images = Annotated[Path | None, typer.Option(help="A folder of photos. They need no captions.")]
Labels = Annotated[Path | None, typer.Option(help="A list of object names, or tags per photo.")]
ValImages = Annotated[Path | None, typer.Option(help="Photos to choose the best epoch on.")]
ValCaptions = Annotated[Path | None, typer.Option(help="Their captions. Never trained on.")]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting of the recipe."),
]
Metrics = Annotated[
    str | None,
    typer.Option(
        help="Any of bleu,meteor,rouge,cider,spice. METEOR is slow, and SPICE is untested.",
        show_default="all but spice",
    ),
]
Device = Annotated[Literal["auto", "cpu", "cuda"], typer.Option(help="auto takes CUDA if it can.")]


def listed_words(values: list[str] | None) -> list[str]:
    """The words of an option that may be repeated, and may hold several between commas."""
    parts = (part.strip() for value in values or () for part in re.split("[,，、]", value))
    return list(filter(None, parts))


def listed_metrics(value: str | None) -> tuple[str, ...]:
    from gatecap_trainer.evaluation.scores import METRICS, choose_metrics

    wanted = None if value is None else value.lower().replace(",", " ").split()
    if wanted == []:
        raise SetupError(f"--metrics is empty. Choose from {', '.join(METRICS)}.")
    return choose_metrics(wanted)


def check_figure(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in _FIGURE_SUFFIXES:
        raise SetupError(f"cannot draw {path}. End its name with {', '.join(_FIGURE_SUFFIXES)}.")
    if path.exists() and not overwrite:
        raise SetupError(f"{path} exists. Choose another name, or pass --overwrite.")
    if find_spec("matplotlib") is None:
        raise SetupError("--figure needs matplotlib. Run: pip install matplotlib")


class SeveralTextFiles(TyperCommand):
    """Reads `--text a b` as `--text a --text b`, so that a shell's `*.txt` works."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelt_out: list[str] = []
        for argument in args:
            follows_file = spelt_out[-2:-1] == ["--text"] and not argument.startswith("-")
            is_recipe = argument.endswith(".toml") or not Path(argument).exists()
            recipe_came_first = self.name == "adapt" or not args[0].startswith("-")
            repeat = follows_file and (recipe_came_first or not is_recipe)
            spelt_out += ["--text", argument] if repeat else [argument]
        return super().parse_args(ctx, spelt_out)
