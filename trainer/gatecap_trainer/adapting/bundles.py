"""From a user's material to an adapted bundle: the base's graphs as they are, and new ones."""

import logging
import re
import shutil
from dataclasses import replace
from pathlib import Path

import onnx
import torch
from filelock import FileLock, Timeout
from torch import Tensor, nn

from gatecap.bundle.adapted import NAME_OUTPUTS, OwnField, field_output
from gatecap.bundle.folder import DECODER, ENCODER, SPACE, Bundle, graph_file
from gatecap.bundle.manifest import Graph, Manifest
from gatecap.bundle.signatures import read_signatures
from gatecap.errors import SetupError
from gatecap.files import absolute, atomic_folder, cache_folder, draft_for
from gatecap.images import LOCAL_LIMITS, read_pixels
from gatecap.text.vocabulary import split_words
from gatecap_trainer.adapting import report
from gatecap_trainer.adapting.base import Base
from gatecap_trainer.adapting.material import Material
from gatecap_trainer.adapting.name_spelling import with_spellings
from gatecap_trainer.adapting.names import NamesGraph, learn_names
from gatecap_trainer.adapting.switch import with_writer
from gatecap_trainer.captioner.build import build
from gatecap_trainer.captioner.field.building import Given, Start
from gatecap_trainer.captioner.field.words import object_labels
from gatecap_trainer.captioner.photos import bundle_encoder, views_of
from gatecap_trainer.english import regular_plural
from gatecap_trainer.export.bundles import step_examples
from gatecap_trainer.export.folders import copy_slim
from gatecap_trainer.export.graphs import Network, save, write_graph
from gatecap_trainer.loop.distributed import Processes
from gatecap_trainer.models.text_encoder import TextEncoder
from gatecap_trainer.runs.trained import TrainedModel
from gatecap_trainer.tensor_files import write_tensors
from gatecap_trainer.vector_cache import key_of

log = logging.getLogger(__name__)

_NAMES, _PROBES = "names", 3


def adapt(
    base: Base, material: Material, output: Path, processes: Processes, tower: TextEncoder
) -> Bundle:
    lock = cache_folder("locks") / f"{key_of(bytes(output.resolve())).hex()[:16]}.lock"
    try:
        # The draft comes first, so that a bad place wastes no time. It replaces a killed run's.
        with FileLock(lock, timeout=0), atomic_folder(output, draft_for(output)) as draft:
            copy_slim(base.bundle, draft)
            manifest = _learn(base, material, draft, processes, tower)
            name = re.sub(r"[^A-Za-z0-9._-]+", "-", absolute(output).name).strip("._-")
            provenance = manifest.provenance
            history = [*provenance.get("adaptations", ()), material.provenance(base)]
            provenance = provenance | {"adaptations": history}
            bundle = Bundle.seal(
                draft, replace(manifest, name=name or "adapted", provenance=provenance)
            )
            read_signatures(bundle)  # refuses graphs that do not fit
            return replace(bundle, folder=output)
    except Timeout as error:
        raise SetupError(f"another `gatecap adapt` is writing {output}.") from error
    except OSError as error:
        raise SetupError(f"cannot write {output}: {error}.") from error


def _learn(
    base: Base, material: Material, draft: Path, processes: Processes, tower: TextEncoder
) -> Manifest:
    manifest, probes, features = base.manifest, _probes(base), None
    if photos := material.photos:
        features = views_of(
            photos.keys,
            lambda at: read_pixels(
                photos.folder / photos.names[at], photos.preprocessing, LOCAL_LIMITS
            ),
            bundle_encoder(base.bundle),
        )[:, 0]
    if material.names and (lexicon := manifest.lexicon):
        examples = {
            name: features[rows] for name, rows in material.of_names.items() if features is not None
        }
        manifest, names = learn_names(base, material.names, examples, material.proper, tower)
        common = {*manifest.vocabulary, *(x for y in manifest.labels for x in split_words(y.name))}
        common.update(*map(split_words, lexicon.looks))
        manifest = with_spellings(manifest, material.written, common)
        write_tensors(draft / SPACE, {"space": base.space, "names": names})
        manifest = _with_graph(
            manifest, draft, _NAMES, NamesGraph(base.space, names), probes, NAME_OUTPUTS
        )
    if corpus := material.corpus:
        own = [x.label for x in manifest.names] or material.names
        removed = {
            form for x in material.not_objects for form in (x.lower(), regular_plural(x.lower()))
        }
        given = Given(object_labels(corpus, own), own, removed, features, material.examples)
        (work := draft / "work").mkdir()
        start = Start(manifest.preprocessing, base.space, tower)
        model = build(corpus, base.recipe, work, processes, given, start)
        shutil.rmtree(work)
        log.info("Exporting and checking the new graphs.")
        manifest = _with_field(manifest, draft, model, probes, corpus.is_english)
        log.info("%s", "\n".join(report.describe_field(manifest.fields[-1], corpus, own)))
    return manifest


def _with_field(
    manifest: Manifest, draft: Path, model: TrainedModel, probes: Tensor, is_english: bool
) -> Manifest:
    own, number, (planner,) = model.manifest, len(manifest.fields) + 1, model.heads()
    assert own.wording
    outputs = tuple(field_output(number, x) for x in planner.outputs)
    manifest = _with_graph(manifest, draft, f"field_{number}", planner.module, probes, outputs)

    path, writer = draft / graph_file(DECODER), model.decoder_step()
    older = onnx.load(path)
    write_graph(
        Network(DECODER, writer.module, step_examples(own), writer.outputs), path, optimise=False
    )
    save(with_writer(older, onnx.load(path), number), path)
    field = OwnField(
        tokenizer=own.tokenizer,
        vocabulary=own.vocabulary,
        labels=own.labels,
        wording=own.wording,
        max_words=own.decoder.max_words,
        beam_width=own.decoder.beam_width,
        spelling=own.spelling,
        # The first model's English is of no use among captions in another language.
        least_familiarity=own.familiarity_threshold * is_english,
    )
    state_size = max(manifest.decoder.state_size, own.decoder.state_size)
    decoder = replace(manifest.decoder, state_size=state_size)
    return replace(manifest, decoder=decoder, fields=(*manifest.fields, field))


def _with_graph(
    manifest: Manifest,
    draft: Path,
    name: str,
    module: nn.Module,
    views: Tensor,
    outputs: tuple[str, ...],
) -> Manifest:
    """Write a graph that takes the encoder's outputs, in place of any graph of its name."""
    inputs = {"features": views[:, 0].contiguous(), "regions": views[:, 1:].contiguous()}
    write_graph(Network(name, module, inputs, outputs), draft / graph_file(name), optimise=False)
    *graphs, decoder = (x for x in manifest.graphs if x.name != name)
    return replace(
        manifest,
        graphs=(*graphs, Graph(name, full_precision=True), decoder),
        extra_outputs=tuple(dict.fromkeys([*manifest.extra_outputs, *outputs])),
    )


def _probes(base: Base) -> Tensor:
    """The views of a few made-up photos, with which to trace and check the new graphs."""
    cells, width = read_signatures(base.bundle)[ENCODER].outputs[1].dims
    noise = torch.randn((_PROBES, 1 + cells, width), generator=torch.Generator().manual_seed(0))
    return base.space["photo_mean"] + noise.div(width**0.5)
