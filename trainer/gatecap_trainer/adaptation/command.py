"""`gatecap adapt` on a model of format 3."""

import logging
from pathlib import Path

from gatecap_trainer.adaptation import adapting, report
from gatecap_trainer.adaptation.base import Base
from gatecap_trainer.adaptation.material import read_material
from gatecap_trainer.loop.distributed import join_world
from gatecap_trainer.readers.texts import Texts

log = logging.getLogger(__name__)


def run(
    model: str,
    texts: Texts,
    removed: list[str],
    names: Path | None,
    images: Path | None,
    output: Path,
    device: str,
) -> None:
    base = Base.open(model)
    material = read_material(base, texts, removed, names, images)
    log.info("%s", "\n".join(report.describe_material(material, base, output)))
    with join_world(device) as world:
        bundle = adapting.adapt(base, material, output, world)
    log.info("Wrote %s to %s.", bundle.manifest.model_id, output)
