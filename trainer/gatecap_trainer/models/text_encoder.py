"""SigLIP's text tower, which embeds sentences and label prompts beside the photos."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch

from gatecap.arrays import Floats
from gatecap.errors import SetupError
from gatecap_trainer.models.image_encoder import identity, loading
from gatecap_trainer.recipes.schema import Pretrained
from gatecap_trainer.vector_cache import VectorCache, key_of


class TextEncoder:
    def __init__(self, model: Pretrained, device: torch.device) -> None:
        if model.is_timm:
            raise SetupError(f"{model.name} cannot embed text. This recipe needs a SigLIP model.")
        self._model, self._device = model, device
        self._cache = VectorCache(f"text {identity(model)}")

    def embed(self, texts: Sequence[str], description: str) -> Floats:
        keys = [key_of(text.encode()) for text in texts]
        return self._cache.vectors(
            keys, texts, self.compute, batch_size=16, description=description
        )

    def missing(self, texts: Sequence[str]) -> list[str]:
        return [texts[at] for at in self._cache.missing([key_of(text.encode()) for text in texts])]

    @torch.inference_mode()
    def compute(self, texts: list[str]) -> Floats:
        tokenizer, tower = self.parts
        # The tower was trained on padded text, and its embeddings are ruined without the padding.
        length = tower.config.max_position_embeddings
        tokens = tokenizer(
            texts, padding="max_length", max_length=length, truncation=True, return_tensors="pt"
        )
        pooled: torch.Tensor = tower(tokens.input_ids.to(self._device)).pooler_output
        return pooled.float().cpu().numpy()

    @cached_property
    def parts(self) -> tuple[Any, Any]:
        """The tokenizer and the tower. With a full cache they are never loaded."""
        from transformers import AutoTokenizer, SiglipTextModel

        name, revision = self._model.name, self._model.revision
        # Where a CPU has bfloat16 it is four times as fast, with cosines of 0.9997 to float32.
        is_quick = self._device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
        dtype = torch.bfloat16 if is_quick else torch.float32
        with loading(self._model):
            tower: torch.nn.Module = SiglipTextModel.from_pretrained(name, revision=revision)
            tower = tower.to(self._device, dtype)
            return AutoTokenizer.from_pretrained(name, revision=revision), tower
