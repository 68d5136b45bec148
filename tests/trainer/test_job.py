"""What a job makes of its inputs: object words in any language."""

from itertools import product

import pytest

from gatecap import SetupError
from gatecap.text.labels import Label, LabelTable
from gatecap_trainer.data.corpus import build_corpus
from gatecap_trainer.data.own_objects import find_own_objects
from gatecap_trainer.loop.distributed import join_processes
from gatecap_trainer.papers.honda.detectors import label_prompts
from gatecap_trainer.recipes.loading import load_recipe
from gatecap_trainer.recipes.schema import Text
from gatecap_trainer.runs.inputs import Inputs
from gatecap_trainer.training import prepare_job
from support.tiny_training import SENTENCES


def sentences(*parts):
    return [" ".join(chosen) for chosen in product(*(part.split("|") for part in parts))]


GERMAN = sentences(
    "Ein kleines Kind|Eine junge Frau",
    "mit einem roten Hut|in einem langen Rock|mit einer schweren Tasche",
    "steht|wartet",
    "an der Straße.|vor dem Haus.",
)
CZECH = sentences(
    "Malý pes|Starý muž", "jde|kouká|utíká", "do lesa|na most", "a do vody.|a na plot."
)


@pytest.fixture
def prepare(world, tmp_path):
    def prepare(texts, labels=None, not_objects=()):
        (text := tmp_path / "text.txt").write_text("\n".join(texts), "utf-8")
        (path := tmp_path / "labels.txt").write_text(labels or "", "utf-8")
        any_text = ["tokenizer=auto", "english=auto", "own_objects=strict", "min_words=1"]
        changes = [f"encoder.name={world.siglip}", *(f"text.{x}" for x in any_text)]
        recipe = load_recipe("honda-web", [*changes, "text.min_count=1"])
        inputs = Inputs([text], None, world.photos, labels and path, not_objects=not_objects)
        with join_processes("cpu") as processes:
            return prepare_job(recipe, inputs, tmp_path / "run", processes)

    return prepare


def own_objects(texts, setting):
    texts = [f"{text} in {year}" for text, year in product(texts, range(7))]
    known = LabelTable([Label("table"), Label("road"), Label("dog", ("dogs",))])
    return set(find_own_objects(build_corpus(texts, Text(min_count=1, own_objects=setting)), known))


@pytest.mark.parametrize("setting", [True, "strict"])
def test_the_corpus_own_nouns_are_found_and_nothing_else(setting):
    texts = [
        "a glazed amphora standing on a table",
        "a bunch of grapes beside an éclair",
        "a tall étagère holds two amphoras",
        "the dog runs in the background",
        "two dogs play with a small red amphora",
    ]
    assert own_objects(texts, setting) == {
        Label("amphora", ("amphoras",)),
        Label("éclair", ("éclairs",)),
        Label("étagère", ("étagères",)),
    }


def test_verbs_adverbs_and_adjectives_are_offered_only_to_the_runs_that_had_them():
    texts = ["a road go across", "a quiet junction only with dogs", "a medium sized dog"]
    texts += ["a road wind through", "a junction near a road"]
    assert own_objects(texts, "strict") == {Label("junction", ("junctions",))}
    assert {x.name for x in own_objects(texts, True)} >= {"go", "only", "medium", "wind"}


def test_german_gets_its_nouns_and_nothing_english(prepare):
    job = prepare(GERMAN, "Hut\nTasche: Taschen")
    assert {x.name: x.forms for x in job.labels.table.labels} == {
        "tasche": ("taschen",),
        **dict.fromkeys(["hut", "kind", "frau", "rock", "straße", "haus"], ()),
    }
    prompts = label_prompts(job.labels.table.labels, job.corpus)
    assert prompts[:4] == ["hut", "hut", "tasche", "tasche"]
    assert set(prompts) <= set(" ".join(GERMAN).lower().replace(".", "").split())


def test_where_nothing_marks_nouns_none_is_guessed(prepare):
    with pytest.raises(SetupError, match="no object labels"):
        prepare(CZECH)


def test_chinese_labels_take_wide_marks_and_match_characters(prepare):
    texts = sentences("一只小狗|一只猫咪", "在草地上|在沙发上|在雪地里|在门口", "睡觉|玩耍|休息")
    labels = prepare(texts, "狗：小狗，狗狗").labels.table
    assert labels.labels == (Label("狗", ("小狗", "狗狗")),)
    assert labels.object_flags(list("一只小狗")) == [False, False, True, True]


def test_english_with_many_accents_is_english():
    texts = sentences("A fine|A small|A hot|One", "café-crème|éclair", "on a saucer|in a cup|here")
    assert build_corpus(texts, Text(english="auto", min_words=1)).is_english


def test_removing_what_cannot_be_removed_is_reported(prepare, caplog):
    prepare(SENTENCES, not_objects=["gnu"])
    assert '"gnu", not among the object words' in caplog.text
    with pytest.raises(SetupError, match='both have "cat"'):
        prepare(SENTENCES, "cat", not_objects=["cats"])
