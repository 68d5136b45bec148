"""`manifest.json`: how a bundle describes itself."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, Self

from gatecap.errors import SetupError
from gatecap.files import write_text
from gatecap.text.labels import Label

FORMAT_VERSION = 1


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


@dataclass(frozen=True, kw_only=True)
class Manifest:
    name: str
    preprocessing: Preprocessing
    decoder: DecoderInfo
    vocabulary: tuple[str, ...]
    labels: tuple[Label, ...]
    detection_threshold: float
    # An object that the detector scores under this may not be named.
    veto_threshold: float = 0.0
    # A photo less familiar than this gets a warning.
    familiarity_threshold: float = 0.0
    encoder_source: WeightSource | None = None
    # The recipe, seed, data and pretrained models that went in. For people, not for inference.
    provenance: dict[str, Any] = field(default_factory=dict)
    checksums: dict[str, str] = field(default_factory=dict)
    # `name@hash`. Set once at export, so it survives filling in or converting the encoder.
    model_id: str = ""

    def derive_id(self) -> str:
        content = json.dumps(asdict(self) | {"model_id": "", "provenance": {}}, sort_keys=True)
        return f"{self.name}@{hashlib.sha256(content.encode()).hexdigest()[:6]}"

    def write(self, path: Path) -> None:
        content = {"format_version": FORMAT_VERSION, **asdict(self)}
        write_text(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            content = json.loads(path.read_bytes())
            if (version := content["format_version"]) > FORMAT_VERSION:
                raise SetupError(
                    f"{path.parent} is a bundle of format {version}, and this gatecap reads up to "
                    f"format {FORMAT_VERSION}. Upgrade gatecap."
                )
            source = content["encoder_source"]
            parsed = content | {
                "preprocessing": Preprocessing(**content["preprocessing"]),
                "decoder": DecoderInfo(**content["decoder"]),
                "vocabulary": tuple(content["vocabulary"]),
                "labels": tuple(Label(x["name"], tuple(x["forms"])) for x in content["labels"]),
                "encoder_source": source and WeightSource(**source),
            }
            return cls(**{x.name: parsed[x.name] for x in fields(cls) if x.name in parsed})
        except KeyError as error:
            raise SetupError(f"{path} has no {error}. Export the bundle again.") from error
        except (OSError, TypeError, ValueError) as error:
            raise SetupError(f"cannot read {path}: {error}. Export the bundle again.") from error
