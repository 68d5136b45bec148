"""`manifest.json`: how a bundle describes itself."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, Self

from gatecap.bundle.adapted import OwnField, OwnName, Wording
from gatecap.bundle.lexicon import Lexicon
from gatecap.bundle.sections import Field, Grammar, Spelling, Verification
from gatecap.errors import SetupError
from gatecap.files import write_text
from gatecap.text.labels import Label
from gatecap.text.tokenizer import TOKENIZERS, WORD_TOKENIZER

FORMAT_VERSION = 4
# Triton's name for all the graphs before the decoder step.
ENSEMBLE = "perception"
# The encoder's graph without its weights, which `encoder_source` supplies.
ENCODER_SKELETON = "encoder/skeleton.onnx"


@dataclass(frozen=True)
class Preprocessing:
    """How a photo becomes `size` by `size` pixels. The encoder graph normalises them itself."""

    size: int
    interpolation: Literal["bicubic", "bilinear"] = "bicubic"
    # The share of the shorter side that a centre square keeps. None squashes the whole photo.
    crop: float | None = None


@dataclass(frozen=True)
class WeightSource:
    """The publisher's safetensors file, which fills an encoder graph shipped without weights."""

    repository: str
    revision: str
    file_name: str
    sha256: str
    # The start and end of each part that the encoder needs: a text tower is most of the file.
    ranges: list[list[int]] = field(default_factory=list)
    ranges_sha256: str = ""


@dataclass(frozen=True)
class DecoderInfo:
    """The decoder's shape, and the options that it takes by default."""

    state_size: int
    gated: bool = True
    max_words: int = 20
    unique: bool = True
    beam_width: int = 1


@dataclass(frozen=True)
class Graph:
    """An ONNX graph, in the folder of its name. It says itself what it takes and gives."""

    name: str
    # It never runs in FP16 or TF32, which are too coarse to rank thousands of near sentences.
    full_precision: bool = False


# The fields that format 1 lacks, and what it means by them. These values are fixed for good.
_FORMAT_1: dict[str, Any] = {
    "tokenizer": WORD_TOKENIZER.name,
    "graphs": (
        Graph("encoder"),
        Graph("detector"),
        Graph("condition", full_precision=True),
        Graph("decoder_step"),
    ),
    "extra_outputs": (),
    "verification": None,
    "grammar": None,
}
# Marks a field of format 3. At its default, it is in neither the JSON nor the model's id.
_SECTION = {"since_format": 3}


@dataclass(frozen=True, kw_only=True)
class Manifest:
    name: str
    preprocessing: Preprocessing
    decoder: DecoderInfo
    # In running order: the encoder, any others, then the decoder step. Each of the others may
    # take `pixels` and the outputs of those before it, by name.
    graphs: tuple[Graph, ...] = _FORMAT_1["graphs"]
    # What decoding gets from them besides `condition`, `scores` and `familiarity`.
    extra_outputs: tuple[str, ...] = _FORMAT_1["extra_outputs"]
    tokenizer: str = _FORMAT_1["tokenizer"]
    vocabulary: tuple[str, ...]
    labels: tuple[Label, ...]
    detection_threshold: float
    # An object that the detector scores under this may not be named.
    veto_threshold: float = 0.0
    # A photo less familiar than this gets a warning.
    familiarity_threshold: float = 0.0
    verification: Verification | None = None
    grammar: Grammar | None = None
    spelling: Spelling | None = field(default=None, metadata=_SECTION)
    # What `adapt` added to a model of format 3: the user's labels, and the fields.
    own_names: tuple[int, ...] = field(default=(), metadata=_SECTION)
    own_fields: tuple[Field, ...] = field(default=(), metadata=_SECTION)
    # Only a model that plans has one.
    lexicon: Lexicon | None = field(default=None, metadata=_SECTION)
    # A model that writes in its text's own words has this instead.
    wording: Wording | None = field(default=None, metadata=_SECTION)
    # What `adapt` added to either: the user's names, and the fields, oldest first.
    names: tuple[OwnName, ...] = field(default=(), metadata=_SECTION)
    fields: tuple[OwnField, ...] = field(default=(), metadata=_SECTION)
    encoder_source: WeightSource | None = None
    # The recipe, seed, data and pretrained models that went in. For people, not for inference.
    provenance: dict[str, Any] = field(default_factory=dict)
    checksums: dict[str, str] = field(default_factory=dict)
    # `name@hash` of all the rest but `provenance`. It holds the words and labels to the graphs.
    model_id: str = ""

    def __post_init__(self) -> None:
        names = self.graph_names
        if names[:1] + names[-1:] != ["encoder", "decoder_step"]:
            raise ValueError('the graphs must begin with "encoder" and end with "decoder_step"')
        for name in names:
            if not re.fullmatch("[a-z0-9_]+", name) or [ENSEMBLE, *names].count(name) > 1:
                raise ValueError(f"each graph needs a plain name of its own, unlike {name!r}")
        tokenizers = [x.tokenizer for x in self.own_fields] + [x.tokenizer for x in self.fields]
        for tokenizer in {self.tokenizer, *tokenizers} - {*TOKENIZERS}:
            raise SetupError(
                f"the model {self.name} needs the tokenizer {tokenizer!r}, which this gatecap "
                "does not have. Upgrade gatecap."
            )

    @property
    def graph_names(self) -> list[str]:
        return [graph.name for graph in self.graphs]

    @property
    def widest_vocabulary(self) -> tuple[str, ...]:
        """The decoder step pads every decoder's output to this."""
        return max([self.vocabulary, *(x.vocabulary for x in self.own_fields)], key=len)

    def derive_id(self) -> str:
        return _id_of(_as_json(self._stated()))

    def write(self, path: Path) -> None:
        content = {"format_version": FORMAT_VERSION, **self._stated()}
        write_text(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")

    @classmethod
    def read(cls, path: Path) -> Self:
        # Imported here, so that a client, which opens no bundle, does not wait for it.
        from pydantic import TypeAdapter, ValidationError

        try:
            content = json.loads(path.read_bytes())
            if (version := content["format_version"]) > FORMAT_VERSION:
                raise SetupError(
                    f"{path.parent} is a bundle of format {version}, and this gatecap reads up to "
                    f"format {FORMAT_VERSION}. Upgrade gatecap."
                )
            manifest = TypeAdapter(cls).validate_python(content)
            # As it was written, or as it reads: a JSON tool may have turned 0.0 into 0.
            if (
                manifest.model_id in ("", _id_of(content))
                or manifest.model_id == manifest.derive_id()
            ):
                return manifest
            raise SetupError(
                f"{path} has changed since it was exported, so its words and labels may not be "
                "those of its graphs. Copy or export the bundle again. If you changed it on "
                'purpose, set its "model_id" to "".'
            )
        except ValidationError as error:
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
        except KeyError as error:
            cause = f"it has no {error}"
        except (OSError, TypeError, ValueError) as error:
            cause = str(error)
        raise SetupError(f"cannot read {path}: {cause}. Export the bundle again.")

    def _stated(self) -> dict[str, Any]:
        unset = {x.name for x in fields(self) if x.metadata and getattr(self, x.name) == x.default}
        return {key: value for key, value in asdict(self).items() if key not in unset}


def _as_json(value: object) -> Any:
    return json.loads(json.dumps(value, default=asdict))


def _id_of(content: dict[str, Any]) -> str:
    """A model that format 1 holds has the id that it had there."""
    implied = _as_json(_FORMAT_1) | {"format_version": content.get("format_version")}
    stated = {key: value for key, value in content.items() if implied.get(key, ...) != value}
    # Only the exported graphs count, so the id survives filling in or converting them.
    files = content.get("checksums", {})
    filled = "encoder/1/model.onnx" if ENCODER_SKELETON in files else None
    exported = (x for x in files if x.endswith(("/model.onnx", ENCODER_SKELETON)) and x != filled)
    checksums = {file: files[file] for file in exported}
    stated |= {"checksums": checksums, "model_id": "", "provenance": {}}
    digest = hashlib.sha256(json.dumps(stated, sort_keys=True).encode()).hexdigest()
    return f"{content['name']}@{digest[:6]}"
