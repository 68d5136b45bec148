"""SmolVLM-256M beside gatecap, for naming and speed on the same photos and cores."""

import argparse
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from gatecap import Captioner
from gatecap_trainer.data.photos import list_photos
from gatecap_trainer.evaluation.subjects import names_subject, read_subjects

PEER = "HuggingFaceTB/SmolVLM-256M-Instruct"
PROMPTS = (
    "Describe this image in one short sentence.",
    "Write a short caption that names the main object in this photo.",
    "What is the main object in this photo? Answer in one short sentence.",
)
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subjects", type=Path, help="a TSV file, beside a folder of its name")
    parser.add_argument("--most", type=int, default=60, help="photos")
    parser.add_argument("--model", help="a bundle; the default model if left out")
    given = parser.parse_args()
    folder, subjects = given.subjects.with_suffix(""), read_subjects(given.subjects)
    photos = [folder / name for name in list_photos(folder)[: given.most]]
    peer, ours = Peer(), Captioner.load(given.model, threads=torch.get_num_threads())
    for prompt in (*PROMPTS, ""):
        started = time.process_time()
        texts = [peer.caption(x, prompt) if prompt else ours.caption(x).text for x in photos]
        seconds = (time.process_time() - started) / len(photos)
        named = map(names_subject, texts, (subjects.for_photo(x.name) or () for x in photos))
        words = fmean(len(text.split()) for text in texts)
        figures = f"{fmean(named):.0%} named, {words:.1f} words, {seconds:.2f} CPU s a photo"
        print(f"{prompt or 'gatecap'}\n  {figures}", flush=True)


if __name__ == "__main__":
    main()
