"""METEOR 1.5, run once over files. pycocoevalcap's wrapper talks over a pipe, and can hang."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from pycocoevalcap.meteor.meteor import METEOR_JAR

from gatecap.errors import SetupError
from gatecap_trainer.evaluation.java import run_java


def meteor(
    captions: Sequence[str], references: Sequence[Sequence[str]], is_english: bool = True
) -> float:
    """The corpus score of tokenised captions. Only English has stems and synonyms."""
    language = ("-l", "en", "-norm") if is_english else ("-l", "other")
    # Every photo needs as many references. Only the best one counts, so repeats change nothing.
    most = max(map(len, references))
    padded = [own[index % len(own)] for own in references for index in range(most)]
    with tempfile.TemporaryDirectory(prefix="gatecap-meteor-") as folder:
        files = [Path(folder, "captions"), Path(folder, "references")]
        for file, lines in zip(files, (captions, padded), strict=True):
            file.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        output = run_java(
            "meteor",
            *("-Xmx2G", "-jar", METEOR_JAR, *map(str, files)),
            *(*language, "-r", str(most)),
        )
    if not (score := re.search(r"^Final score:\s+(\d\S*)", output, re.MULTILINE)):
        raise SetupError(
            f"METEOR gave no score; it ended with {output[-200:]!r}. Leave it out of --metrics."
        )
    return float(score[1])
