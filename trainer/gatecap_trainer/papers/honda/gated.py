"""A model whose decoder is the gated one: its manifest, its export and its stored weights."""

from typing import Any

from torch import Tensor, nn

from gatecap.bundle.folder import DECODER
from gatecap.bundle.manifest import DecoderInfo, Manifest
from gatecap.text.vocabulary import Vocabulary
from gatecap_trainer.data.spelling import learn_spelling
from gatecap_trainer.papers.honda.decoder import GatedDecoder
from gatecap_trainer.papers.honda.settings import Decoder, HondaRecipe
from gatecap_trainer.runs.job import Job
from gatecap_trainer.runs.trained import Saved, TorchGraph, TrainedModel


class GatedModel(TrainedModel):
    decoder: GatedDecoder

    def decoder_step(self) -> TorchGraph:
        inputs, outputs = ("token", "state", "condition"), ("log_probs", "gate", "next_state")
        return TorchGraph(DECODER, _DecoderStep(self.decoder), inputs, outputs)

    def note(self) -> dict[str, Any]:
        settings, size = self.decoder.settings.model_dump(), self.decoder.condition_size
        return {"decoder": settings, "condition_size": size}


def stored_decoder(saved: Saved) -> GatedDecoder:
    words = len(Vocabulary(saved.run.manifest.vocabulary))
    decoder = GatedDecoder(Decoder(**saved.note["decoder"]), saved.note["condition_size"], words)
    decoder.load_state_dict(saved.parts["decoder"])
    return decoder.eval().requires_grad_(False)


def manifest_of(job: Job[HondaRecipe], vocabulary: Vocabulary, decoder: GatedDecoder) -> Manifest:
    recipe, corpus = job.recipe, job.corpus
    decoding = recipe.decoding.model_dump()
    decoding["max_words"] = corpus.tokens_for(recipe.decoding.max_words)
    return Manifest(
        name=recipe.name,
        preprocessing=job.encoder.preprocessing,
        decoder=DecoderInfo(decoder.state_size, decoder.settings.gate != "none", **decoding),
        tokenizer=corpus.tokenizer.name,
        vocabulary=vocabulary.words,
        labels=job.labels.table.labels,
        detection_threshold=recipe.detector.threshold,
        veto_threshold=recipe.detector.veto,
        spelling=learn_spelling(corpus.sentences, corpus.tokenizer, vocabulary.words),
    )


class _DecoderStep(nn.Module):
    def __init__(self, decoder: GatedDecoder) -> None:
        super().__init__()
        self.decoder = decoder

    def forward(self, token: Tensor, state: Tensor, condition: Tensor) -> tuple[Tensor, ...]:
        return self.decoder.step(token, state, condition)
