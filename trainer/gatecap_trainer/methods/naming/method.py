"""The naming method, from a corpus to a trained decoder."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from gatecap.bundle.manifest import Manifest
from gatecap.bundle.sections import PLURAL_SLOT, SLOT, Verification
from gatecap.text.labels import LabelTable
from gatecap.text.vocabulary import SPECIAL_TOKENS, Vocabulary
from gatecap_trainer.data.corpus import Corpus
from gatecap_trainer.data.labels import LabelChoice
from gatecap_trainer.evaluation.right_words import FUNCTION_WORDS
from gatecap_trainer.loop.validation import (
    caption_conditions,
    caption_perceptions,
    cider,
    distinct_share,
)
from gatecap_trainer.methods.base import Method
from gatecap_trainer.methods.consensus.agreement import Agreement
from gatecap_trainer.methods.consensus.building import build_memory
from gatecap_trainer.methods.consensus.examples import Examples, find_consensus
from gatecap_trainer.methods.consensus.memory import FAMILIARITY_THRESHOLD, Memory
from gatecap_trainer.methods.consensus.method import (
    check_photos,
    costs,
    describe_limits,
    fit_decoder,
    query_count,
    stored_examples,
)
from gatecap_trainer.methods.consensus.reward import Reward
from gatecap_trainer.methods.consensus.targets import Targets, find_objects
from gatecap_trainer.methods.naming import building
from gatecap_trainer.methods.naming.catalogue import Catalogue, choose_names
from gatecap_trainer.methods.naming.english import grammar_of
from gatecap_trainer.methods.naming.heads import SubjectChooser
from gatecap_trainer.methods.naming.model import EXTRA_OUTPUTS, NamingModel, perceptions
from gatecap_trainer.methods.naming.settings import NamingRecipe, trust_settings
from gatecap_trainer.methods.naming.slot_examples import Slotter, name_queries, with_slots
from gatecap_trainer.models.decoder import GatedDecoder
from gatecap_trainer.readers.labels import LabelFile
from gatecap_trainer.runs.estimate import Cost
from gatecap_trainer.runs.folder import Run
from gatecap_trainer.runs.inputs import Inputs
from gatecap_trainer.runs.job import Job
from gatecap_trainer.runs.trained import Saved
from gatecap_trainer.tokens import Tokens, caption_tokens, token_rows

_MEMORY_BITS = 4
# In any language, a word in this share of the sentences says nothing about one photo.
_FUNCTION_SHARE = 0.3


class NamingMethod(Method[NamingRecipe]):
    work_files: tuple[str, ...] = ("examples", "name-examples", "imitation", "self-critical")

    def check(self, recipe: NamingRecipe, inputs: Inputs) -> None:
        check_photos(recipe, inputs)

    def choose_labels(
        self, recipe: NamingRecipe, corpus: Corpus, given: LabelFile | None
    ) -> LabelChoice:
        return choose_names(recipe, corpus, given)

    def needs_objects(self, recipe: NamingRecipe) -> bool:
        return recipe.has_slot or recipe.names.use == "all"

    def describe(self, job: Job[NamingRecipe]) -> Iterator[str]:
        return describe_limits(job)

    def estimate(self, job: Job[NamingRecipe]) -> Iterator[Cost]:
        slot = job.recipe.slot
        prompts = building.name_prompts(job, Catalogue.of(job.labels, job.recipe))
        more = slot.renamed_queries + slot.queries_a_name * len(job.labels.table)
        return costs(job, prompts, query_count(job) + more)

    def train(self, job: Job[NamingRecipe]) -> NamingModel:
        recipe, labels = job.recipe, job.labels.table
        catalogue = Catalogue.of(job.labels, recipe)
        sentences = job.corpus.sentences[: recipe.consensus.memory_size]
        tokens: list[Tokens] = [x.tokens for x in sentences]
        words = Vocabulary([*job.corpus.words, SLOT, PLURAL_SLOT])
        rows = token_rows(tokens, words)
        named = find_objects(rows, words, labels)[1].sign()
        with job.world.leader_first():
            agreement = Agreement(rows, recipe.agreement)
            prompts = building.name_prompts(job, catalogue)
            built = build_memory(job, sentences, agreement, prompts, _MEMORY_BITS)
            memory, directions = built.memory, building.Directions.of(built, named, recipe)
            means = {"photo_mean": memory.photo_mean, "region_mean": building.region_mean(job)}
            examples = stored_examples(job, built, agreement)
            of_names = _name_examples(job, memory, agreement, directions)
            scored = job.validation and building.embed_regions(job, job.validation.photos)
        parts = {
            "memory": memory.state_dict(),
            "labels": {"labels": building.sentence_labels(named)},
            "detector": building.detector_tensors(catalogue, directions, named, means),
            "chooser": building.chooser_tensors(
                catalogue, directions, memory, recipe.slot.dimensions
            ),
            "student": built.text_map.student.tensors,
            "projection": built.text_map.projection._asdict(),
        }

        plain, held_out = query_count(job), np.arange(query_count(job), len(examples))
        slotted: list[Tokens] = []
        if recipe.has_slot:
            similarities = directions.similarities.numpy()
            slotter = Slotter(tokens, labels, catalogue, similarities, recipe.slot)
            chooser = SubjectChooser(parts["chooser"], recipe)
            examples, slotted = with_slots(examples, plain, of_names, slotter, chooser)
            rows = token_rows(tokens + slotted, words)
            held_out += len(examples) - held_out[-1] - 1
        del built, directions
        targets = Targets(
            rows, examples.targets.numpy(), words, labels, recipe.consensus.vocabulary
        )
        targets.is_object |= np.isin(rows, words.encode([SLOT, PLURAL_SLOT]))
        reward, vocabulary = Reward(targets, agreement, recipe.self_critical), targets.vocabulary
        torch.manual_seed(recipe.seed)
        decoder = GatedDecoder(recipe.decoder, examples.conditions.shape[1], len(vocabulary))

        bare, in_memory = job.manifest(vocabulary, decoder), targets.rows[: len(tokens)]
        manifest = _manifest(job, bare, catalogue, tokens)
        assert manifest.verification
        unjudged = {*SPECIAL_TOKENS, SLOT, PLURAL_SLOT, *manifest.verification.function_words}
        judged = [word not in unjudged for word in vocabulary.tokens]
        parts["verifier"] = building.verifier_tensors(in_memory, vocabulary, judged, memory, means)
        plains = [x.plain for x in sentences]
        model = NamingModel(
            recipe=recipe, manifest=manifest, decoder=decoder, sentences=plains, parts=parts
        )
        seen = perceptions(model.run_heads(*scored)) if scored else []

        def validate() -> dict[str, float]:
            captions = caption_conditions(decoder, bare, examples.conditions.numpy()[held_out])
            written = token_rows(list(map(caption_tokens, captions)), vocabulary)
            scores = {"agreement": float(reward(written, examples.neighbours(held_out))[0].mean())}
            if job.validation:
                real = caption_perceptions(decoder, manifest, seen)
                scores = {"CIDEr": cider(real, job.validation.references)} | scores
            return scores | {"distinct": distinct_share(captions)}

        scores = fit_decoder(job, decoder, examples, reward, validate, int(held_out[0]) - plain)
        if job.world.leads:
            for name in ("examples", "name-examples"):
                (job.work_folder / f"{name}.safetensors").unlink(missing_ok=True)
        return replace(model, scores=scores)

    def load(self, run: Run) -> NamingModel:
        return NamingModel.load(Saved.read(run))


METHOD = NamingMethod()


def _name_examples(
    job: Job[NamingRecipe], memory: Memory, agreement: Agreement, directions: building.Directions
) -> Examples | None:
    """Their `targets` are candidates, with no slot in them yet."""
    recipe, path = job.recipe, job.work_folder / "name-examples.safetensors"
    if not recipe.slot.queries_a_name:
        return None
    if not path.exists():
        generator = torch.Generator().manual_seed(recipe.seed)
        queries = list(name_queries(memory, directions.units, recipe.slot, generator))
        find_consensus(
            queries, len(queries), memory, agreement, recipe, recipe.slot.candidates
        ).write(path)
    return Examples.read(path)


def common_words(sentences: Sequence[Tokens], labels: LabelTable) -> set[str]:
    """The function words of any language, more or less."""
    uses = Counter(word for x in sentences for word in set(x))
    common = {word for word in uses if uses[word] > _FUNCTION_SHARE * len(sentences)}
    return {word for word in common if labels.find([word]) is None}


def _manifest(
    job: Job[NamingRecipe], bare: Manifest, catalogue: Catalogue, sentences: Sequence[Tokens]
) -> Manifest:
    recipe, labels = job.recipe, job.labels.table
    common = common_words(sentences, labels)
    verification = Verification(
        kinds=tuple(catalogue.kinds),
        function_words=tuple(sorted(common | FUNCTION_WORDS if job.corpus.is_english else common)),
        **trust_settings(recipe),
    )
    if job.labels.is_empty:  # a caption's confidence rests on its objects, so all would be doubted
        verification = replace(verification, warn_below=0.0)
    grammar = None
    if SLOT in bare.vocabulary:
        grammar = grammar_of(sentences, bare.vocabulary, labels, catalogue)
    return replace(
        bare,
        extra_outputs=EXTRA_OUTPUTS,
        familiarity_threshold=FAMILIARITY_THRESHOLD,
        verification=verification,
        grammar=grammar,
    )
