"""The flags of `gatecap caption`, with their help."""

from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from gatecap.encoder.cache import Precision
from gatecap.options import Detail
from gatecap.runtime.devices import Device
from gatecap_client.outputs.formats import FormatName

_OUTPUT, _WORDS, _MODEL, _SERVER = "Output", "Wording", "Model and limits", "Other machines"


def _flag(panel: str, help: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **settings)


Paths = Annotated[
    list[str],
    typer.Argument(
        metavar="PATH", help="Photos and folders. `-` reads a list of paths from standard input."
    ),
]
Exclude = Annotated[
    list[str] | None,
    typer.Option(metavar="GLOB", help="Pass over these files and folders. Repeat the flag."),
]

Format = Annotated[
    FormatName | None,
    _flag(
        _OUTPUT,
        f"{', '.join(get_args(FormatName))}. "
        "By default, what the suffix of --output implies, or text.",
        "--format",
        "-f",
        metavar="FORMAT",
    ),
]
Output = Annotated[
    Path | None,
    _flag(_OUTPUT, "Write here. The same command then resumes.", "--output", "-o", metavar="FILE"),
]
Overwrite = Annotated[
    bool, _flag(_OUTPUT, "Replace files, fields and edits that are not gatecap's.", "--overwrite")
]
Restart = Annotated[
    bool, _flag(_OUTPUT, "Caption everything again, replacing only gatecap's work.", "--restart")
]
DryRun = Annotated[bool, _flag(_OUTPUT, "Show what would be written, and stop.", "--dry-run")]
Trigger = Annotated[
    str,
    _flag(_OUTPUT, "Put this before each caption (sidecar and metadata).", metavar="WORD"),
]
KeepSuffix = Annotated[
    bool, _flag(_OUTPUT, "Name sidecars a.jpg.xmp rather than a.xmp.", "--keep-suffix")
]
Suffix = Annotated[
    str, _flag(_OUTPUT, "End text sidecars in this, such as .caption.", metavar=".EXT")
]
From = Annotated[
    Path | None,
    _flag(
        _OUTPUT,
        "Take the captions and corrections from an earlier output or a sheet.",
        "--from",
        metavar="OUTPUT",
    ),
]
FileColumn = Annotated[
    str | None,
    _flag(_OUTPUT, "The column of your own sheet that names each photo.", metavar="NAME"),
]
TextColumn = Annotated[
    str | None, _flag(_OUTPUT, "The column whose empty cells are to be filled.", metavar="NAME")
]
MinConfidence = Annotated[
    float | None,
    _flag(
        _OUTPUT,
        "Hold back and list captions under this (sidecar, xmp and metadata).",
        min=0,
        max=1,
        metavar="X",
    ),
]

CaptionDetail = Annotated[
    Detail | None, _flag(_WORDS, "short is a title, and full says up to about 30 words.")
]
MaxWords = Annotated[int | None, _flag(_WORDS, "The most words in a caption.", metavar="N")]
Unique = Annotated[
    bool | None, _flag(_WORDS, "Name each object at most once.", "--unique/--no-unique")
]
Ban = Annotated[
    list[str] | None,
    _flag(_WORDS, "Never write these. Repeat the flag, or use commas.", metavar="WORDS"),
]
Prefix = Annotated[str, _flag(_WORDS, "Start each caption with these words.", metavar="WORDS")]
Prefixes = Annotated[
    Path | None,
    _flag(
        _WORDS,
        "Each photo's own prefix: CSV, TSV or JSON Lines of file and prefix.",
        metavar="FILE",
    ),
]
BeamWidth = Annotated[
    int | None, _flag(_WORDS, "Captions to keep in play. 1 is greedy.", metavar="N")
]

Model = Annotated[
    Path | None, _flag(_MODEL, "A bundle, in place of the default model.", metavar="DIR")
]
ModelDevice = Annotated[Device, _flag(_MODEL, "cuda needs a GPU and the gpu extra.")]
ModelPrecision = Annotated[
    Precision, _flag(_MODEL, "On a CPU, auto uses int8 if that agrees with fp32 there.")
]
Threads = Annotated[
    int,
    _flag(_MODEL, "For the encoder. 0 is every core, or 1 for a Ray worker.", min=0, metavar="N"),
]
Workers = Annotated[
    int | None,
    _flag(_MODEL, "Photos in hand at once, or Ray workers to start.", min=1, metavar="N"),
]
MaxBytes = Annotated[
    int | None,
    _flag(
        _MODEL,
        "Refuse a larger file. With --server, the default is a gateway's.",
        min=1,
        metavar="N",
    ),
]
MaxPixels = Annotated[int, _flag(_MODEL, "Refuse a larger picture.", min=1, metavar="N")]
MaxMemory = Annotated[
    int, _flag(_MODEL, "The most bytes for all the pictures being decoded.", min=1, metavar="N")
]

Server = Annotated[str | None, _flag(_SERVER, "Use this gateway's gRPC port.", metavar="HOST:PORT")]
ApiKey = Annotated[
    str | None, _flag(_SERVER, "The gateway's key.", envvar="GATECAP_API_KEY", metavar="KEY")
]
Tls = Annotated[
    bool | None, _flag(_SERVER, "Whether to reach the gateway over TLS.", "--tls/--no-tls")
]
CaFile = Annotated[
    Path | None, _flag(_SERVER, "Trust this certificate. Implies --tls.", metavar="FILE")
]
Retries = Annotated[
    int, _flag(_SERVER, "How often to try a busy or absent gateway again.", min=0, metavar="N")
]
Ray = Annotated[
    str | None,
    _flag(_SERVER, "Run on Ray Data: local, auto, or a cluster's address.", metavar="ADDRESS"),
]
