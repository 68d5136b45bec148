"""Where photos lie in SigLIP's space, for users who bring text alone."""

import json
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from gatecap.files import write_text
from gatecap_trainer.recipes.schema import Pretrained

FORMAT_VERSION = 1
# With fewer photos than this, the shipped statistics are the better estimate.
MIN_PHOTOS = 100
FILE_NAME = "photo_statistics.json"


class PhotoStatistics(NamedTuple):
    mean: Tensor
    nearness_range: Tensor

    def write(self, folder: Path, encoder: Pretrained) -> None:
        values = {key: [round(x, 6) for x in row.tolist()] for key, row in self._asdict().items()}
        content = {"format_version": FORMAT_VERSION, "encoder": encoder.name} | values
        write_text(folder / FILE_NAME, json.dumps(content) + "\n")


def shipped_statistics(encoder: Pretrained) -> PhotoStatistics | None:
    """The file that the default model's run wrote, if it is about this encoder."""
    path = Path(__file__).with_name(FILE_NAME)
    content = json.loads(path.read_bytes())
    if content["encoder"] != encoder.name:
        return None
    return PhotoStatistics(*(torch.tensor(content[key]) for key in PhotoStatistics._fields))
