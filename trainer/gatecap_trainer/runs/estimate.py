"""What a job will train on and how long it may take, told before any long work."""

import time
from collections.abc import Callable, Iterator, Sequence

import torch

from gatecap_trainer.data.text_report import describe_text
from gatecap_trainer.methods.consensus.method import query_count, texts_to_embed
from gatecap_trainer.methods.honda.pairs import PARTS
from gatecap_trainer.methods.honda.parser import AdjectiveParser
from gatecap_trainer.models.decoder import GatedDecoder
from gatecap_trainer.models.detectors import label_prompts, load_box_detector
from gatecap_trainer.models.image_encoder import identity
from gatecap_trainer.models.losses import Batch, caption_losses
from gatecap_trainer.progress import duration
from gatecap_trainer.runs.job import Job

# Measured against the time to learn from one sentence, on a CPU.
_COST_OF_A_QUERY, _COST_OF_A_SAMPLE = 1.4, 2.0
_TYPICAL_WORDS = 12


def describe_job(job: Job) -> str:
    lines = list(describe_text(job.corpus, job.labels))
    if job.photos:
        lines.append(f"Photos: {len(job.photos):,}.")
    costs = [(name, seconds) for name, seconds in _costs(job) if seconds >= 1]
    parts = ", ".join(f"{name} {duration(seconds)}" for name, seconds in costs)
    total = duration(sum(seconds for _, seconds in costs))
    lines.append(
        f"Time to expect on {job.world.device.type}: about {total}"
        + f" ({parts})" * bool(parts)
        + "."
    )
    return "\n".join(lines)


def _costs(job: Job) -> Iterator[tuple[str, float]]:
    """Each from a short trial on this machine, leaving out what the cache already holds."""
    recipe, device, sentences = job.recipe, job.world.device, job.corpus.sentences
    if job.labels.detector == "tagger":
        by_consensus = recipe.method == "consensus"
        texts = (
            texts_to_embed(job) if by_consensus else ([], label_prompts(job.labels.table.labels))
        )
        missing = job.text_encoder.missing([*texts[0], *texts[1]])
        yield "embedding text", _extrapolate(job.text_encoder.compute, missing, 8)
    if photos := job.photos:
        missing = photos.missing(identity(recipe.encoder))
        yield (
            "embedding photos",
            _extrapolate(lambda x: photos.compute(job.encoder, x, device), missing, 2),
        )
        if job.labels.detector == "box":
            boxes = load_box_detector(recipe.detector)
            yield (
                "detecting",
                _extrapolate(lambda x: photos.compute(boxes, x, device), photos.names, 1),
            )

    if recipe.method == "consensus":
        critical = recipe.self_critical
        each = recipe.fitting.epochs + critical.share * (critical.samples * _COST_OF_A_SAMPLE + 1)
        share_of_memory = min(len(sentences) / recipe.consensus.memory_size, 1)
        seconds = _seconds_a_sentence(job, recipe.fitting.batch_size, recipe.consensus.vocabulary)
        passes = each / job.world.size + _COST_OF_A_QUERY * share_of_memory
        yield "fitting", seconds * query_count(job) * passes
    else:
        parse, labels = AdjectiveParser(recipe.mining.parser).parse, len(job.labels.table)
        most_parsed = sentences[: 3 * labels * recipe.mining.most_for_object]
        yield "mining at most", _extrapolate(parse, most_parsed, 64)
        # COCO's 80 labels give about ten pairs each, and the paper's 500 about twenty.
        pairs = min(labels * (labels - 1) / 2, 15 * labels)
        seconds = _seconds_a_sentence(job, PARTS * recipe.fitting.batch_size, len(job.corpus.words))
        yield "fitting at most", seconds * PARTS * pairs * recipe.fitting.epochs / job.world.size


def _extrapolate(work: Callable[[list[str]], object], items: Sequence[str], trial: int) -> float:
    if not items:
        return 0
    sample = list(items[:trial])
    work(sample[:1])  # loads the model
    return _timed(lambda: work(sample)) * len(items) / len(sample)


def _seconds_a_sentence(job: Job, batch_size: int, most_words: int) -> float:
    device, words = job.world.device, min(most_words, len(job.corpus.words)) + 3
    decoder = GatedDecoder(job.recipe.decoder, job.recipe.consensus.dimensions, words).to(device)
    targets = torch.ones(batch_size, _TYPICAL_WORDS, dtype=torch.long, device=device)
    conditions = torch.ones(batch_size, decoder.condition_size, device=device)

    def step() -> float:
        loss = caption_losses(decoder, Batch(conditions, targets, targets), job.recipe.fitting)
        loss["words"].backward()
        return loss["words"].item()

    return min(_timed(step), _timed(step)) / batch_size


def _timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
