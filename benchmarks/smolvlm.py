"""SmolVLM-256M, the peer that captions.py times."""

from pathlib import Path
from typing import Any

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

PEER = "HuggingFaceTB/SmolVLM-256M-Instruct"
PROMPTS = ("Describe this image in one short sentence.",)
MAX_TOKENS = 24


class Peer:
    def __init__(self, dtype: torch.dtype = torch.float32) -> None:
        self._processor: Any = AutoProcessor.from_pretrained(PEER, do_image_splitting=False)
        self._model: Any = AutoModelForImageTextToText.from_pretrained(PEER, dtype=dtype)

    def caption(self, photo: Path, prompt: str) -> str:
        content = [{"type": "image"}, {"type": "text", "text": prompt}]
        chat = [{"role": "user", "content": content}]
        text = self._processor.apply_chat_template(chat, add_generation_prompt=True)
        image = Image.open(photo).convert("RGB")
        inputs = self._processor(text=text, images=[image], return_tensors="pt")
        inputs = inputs.to(self._model.dtype)
        tokens = self._model.generate(**inputs, max_new_tokens=MAX_TOKENS, do_sample=False)
        written = tokens[0, inputs["input_ids"].shape[1] :]
        return str(self._processor.decode(written, skip_special_tokens=True)).partition(".")[0]
