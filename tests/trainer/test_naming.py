"""The parts of the default method that the consensus method lacks."""

from itertools import product

import numpy as np
import pytest
import torch

from gatecap import Captioner
from gatecap.text.labels import LabelTable, lineage
from gatecap.text.vocabulary import Vocabulary
from gatecap_trainer.captioner.names import builtin_names, keep_only
from gatecap_trainer.captioner.regions import cell_boxes
from gatecap_trainer.data.corpus import build_corpus
from gatecap_trainer.export.graphs import Network, check_graph, to_onnx
from gatecap_trainer.methods.base import load_model
from gatecap_trainer.methods.consensus.memory import Memory
from gatecap_trainer.methods.naming.building import verifier_tensors
from gatecap_trainer.methods.naming.catalogue import Catalogue
from gatecap_trainer.methods.naming.heads import WordVerifier
from gatecap_trainer.methods.naming.model import region_encoder
from gatecap_trainer.methods.naming.nibble_matrix import NibbleMatrix
from gatecap_trainer.methods.naming.settings import Slot
from gatecap_trainer.methods.naming.slot_examples import Slotter
from gatecap_trainer.models.image_encoder import load_image_encoder
from gatecap_trainer.recipes.loading import load_recipe
from gatecap_trainer.runs.folder import Run
from gatecap_trainer.tokens import Sentence, token_rows
from support.tiny_training import SENTENCES

NAMES = {name.label.name: name for name in builtin_names()}


def test_the_list_has_thousands_of_names_each_once_and_after_its_kind():
    assert len(NAMES) == len(builtin_names()) > 4000
    catalogue = Catalogue(list(builtin_names()))
    for label, kind in enumerate(catalogue.kinds):
        assert kind < label < catalogue.ends[kind] or kind == -1
    collie = list(NAMES).index("border collie")
    kinds = [catalogue.names[x].label.name for x in lineage(collie, catalogue.kinds)]
    assert kinds == ["border collie", "collie", "dog", "animal"]


@pytest.mark.parametrize(
    ("name", "plural", "prompt"),
    [
        ("goose", "geese", "a photo of a goose"),
        ("ostrich", "ostriches", "a photo of an ostrich"),
        ("unicycle", "unicycles", "a photo of a unicycle"),
        ("rice", "", "a photo of rice"),
        ("scissors", "scissors", "a photo of scissors"),
        ("crane", "cranes", "a photo of a crane (bird)"),
        ("bar chart", "bar charts", "a bar chart"),
    ],
)
def test_a_name_has_its_grammar(name, plural, prompt):
    assert (NAMES[name].plural, NAMES[name].prompt) == (plural, prompt)


def test_no_name_guesses_at_a_persons_origin_faith_or_health():
    people = {x for name in NAMES.values() if name.root == "person" for x in name.label.forms}
    guesses = {"monks", "nuns", "priests", "rabbis", "imams", "patients", "geishas", "gypsies"}
    assert "brides" in people
    assert not people & guesses


def test_a_slot_replaces_the_likest_noun_of_the_right_number():
    kept = ["cat", "cougar", "man", "rice", "pizza", "city", "street", "scissors"]
    catalogue = Catalogue(keep_only(builtin_names(), kept))
    table = LabelTable(name.label for name in catalogue.names)
    place = {name: table.find([name]) for name in kept}
    similarities = np.eye(len(kept))
    similarities[place["cougar"], place["cat"]] = similarities[place["rice"], place["pizza"]] = 0.8
    texts = ["a man and a black cat on a city street", "two cats eating pizza", "a pizza"]
    slotter = Slotter([x.split() for x in texts], table, catalogue, similarities, Slot(targets=2))

    def targets(name):
        return [" ".join(words) for words in slotter.targets(place[name], [0, 1, 2])]

    assert targets("cougar") == [
        "a man and a black <name> on a city street",
        "two <names> eating pizza",
    ]
    assert targets("rice") == ["two cats eating <name>"]
    assert targets("scissors") == ["two <names> eating pizza"]
    assert targets("street")[0] == "a man and a black cat on a <name>"


def test_lines_that_describe_no_picture_are_dropped():
    lines = ["There is no image here to provide a caption for.", "I am unable to see the image."]
    kept = "a computer screen is off with no picture"
    rules = load_recipe("default", ["text.min_count=1"]).text
    corpus = build_corpus([*SENTENCES, *lines, kept], rules)
    assert corpus.dropped == {"describing no picture": 2}
    assert kept in [sentence.plain for sentence in corpus.sentences]


def test_regions_leave_the_whole_photos_features_as_they_were(world):
    recipe = load_recipe("default", [f"encoder.name={world.siglip}"])
    encoder, pixels = load_image_encoder(recipe.encoder), torch.randint(255, (2, 32, 32, 3))
    features, regions = region_encoder(encoder, recipe)(pixels)
    torch.testing.assert_close(features, encoder(pixels), atol=1e-4, rtol=0)
    assert regions.shape == (2, 4, 32)
    assert not torch.allclose(regions[:, 0], regions[:, 1])


def test_a_box_surrounds_the_cells_that_match():
    maps = torch.zeros(7, 7)
    maps[1:3, 4:7] = 1
    left, top, right, bottom = cell_boxes(maps.reshape(1, 49, 1), 6, 1.7)[0, 0].tolist()
    assert (left, top, right, bottom) == pytest.approx((4 / 7, 1 / 7, 1, 3 / 7), abs=0.1)


def test_four_bit_codes_are_read_and_searched_alike_in_the_graph(tmp_path):
    torch.manual_seed(0)
    codes = torch.randint(-8, 8, (50, 40), dtype=torch.int8)
    matrix = NibbleMatrix(codes)
    assert torch.equal(matrix.take(torch.tensor([[3, 49]]))[0], codes[[3, 49]].float())
    matrix.forward = matrix.dot
    queries = torch.randint(-1, 2, (3, 40)).float()
    assert torch.equal(matrix(queries), queries @ codes.float().T)
    network = Network("search", matrix, {"queries": queries}, ("scores",))
    (path := tmp_path / "search.onnx").write_bytes(to_onnx(network).SerializeToString())
    check_graph(path, network)


def test_a_model_with_a_slot_trains_exports_and_gives_confidence(world, in_process, tmp_path):
    slot = ("slot.queries_a_name=8", "slot.renamed_queries=200", "detector.builtin_labels=everyday")
    validation = ("--val-images", world.photos, "--val-captions", world.references)
    in_process("train", *world.arguments("default", *slot), *validation, "--output", tmp_path / "a")
    in_process("export", tmp_path / "a", "--output", tmp_path / "b")
    caption = Captioner.load(tmp_path / "b").caption(world.photos / "0.png")
    objects = [word for word in caption.words if word.is_object]
    assert 0 < caption.confidence < 1
    assert objects
    assert all(word.box and 0 < word.confidence < 1 for word in objects)
    assert "<" not in caption.text
    model = load_model(Run.open(tmp_path / "a"))
    again = model.text_map(list(map(Sentence.of, model.sentences)))
    assert torch.cosine_similarity(again, model.memory.memory.vectors()).min() > 0.9
    assert "<name>" in (tmp_path / "b" / "manifest.json").read_text()


def test_no_photo_is_evidence_for_a_product_code():
    recipe, vocabulary = load_recipe("default"), Vocabulary(["watch", "fs4663", "2"])
    memory = Memory.of_vectors(torch.eye(4), torch.eye(4), 2, 0.1, recipe.memory)
    rows = token_rows([["watch", "fs4663", "2"]] * 4, vocabulary)
    means = {"photo_mean": torch.zeros(4), "region_mean": torch.zeros(4)}
    verifier = WordVerifier(verifier_tensors(rows, vocabulary, [True] * 6, memory, means), recipe)
    photo = torch.ones(1, 4)
    watch, code, two = verifier(photo, photo[None], photo)[0, -3:]
    assert code < 0.01 < 0.9 < min(watch, two)


def test_chinese_with_no_object_words_is_written_without_spaces(
    world, tmp_path, in_process, caplog
):
    parts = product(
        ("白色的小狗", "黑色的小猫"), ("草地", "沙发", "雪地", "窗台"), ("睡觉", "玩耍", "休息")
    )
    sentences = [f"一只{who}在{where}上{what}。" for who, where, what in parts]
    (text := tmp_path / "text.txt").write_bytes("\n".join(sentences).encode("gbk"))
    tiny = world.arguments("default", "fitting.learning_rate=0.03", "fitting.epochs=5")
    tiny[tiny.index(world.text)] = text
    in_process("train", *tiny, "--output", tmp_path / "run")
    assert "To have them, pass --labels" in caplog.text
    in_process("export", tmp_path / "run", "--output", tmp_path / "bundle")
    caption = Captioner.load(tmp_path / "bundle").caption(world.photos / "0.png")
    assert caption.text.startswith("一只")
    assert " " not in caption.text
    assert caption.objects == ()
