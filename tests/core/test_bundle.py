import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from gatecap import Caption, Captioner, Options, SetupError
from gatecap.bundle.folder import Bundle
from gatecap.bundle.manifest import DecoderInfo, Manifest, Preprocessing
from gatecap.bundle.sections import Spelling
from gatecap.encoder import cache as encoder_cache
from gatecap.files import atomic_file, atomic_folder
from gatecap.text.labels import Label
from gatecap.text.tokenizer import TOKENIZERS
from support.pictures import encoded, picture

FORMAT_1 = Path(__file__).parents[1] / "frozen/format-1"


@pytest.fixture
def copy(toy_bundle, tmp_path):
    return shutil.copytree(toy_bundle, tmp_path / "bundle")


def edit_manifest(folder, change, on_purpose=True):
    path = folder / "manifest.json"
    content = change(json.loads(path.read_text()))
    path.write_text(json.dumps(content | {"model_id": ""} if on_purpose else content))


def test_every_kind_of_source_gives_one_caption(toy_bundle, tmp_path):
    image, path = picture(1), tmp_path / "photo.png"
    image.save(path)
    sources = [image, path, str(path), encoded(image), np.asarray(image)]
    first, *others = map(Captioner.load(toy_bundle).caption, sources)
    assert first.words
    assert others == [first] * 4
    assert Caption.from_dict(json.loads(json.dumps(first.to_dict()))) == first


def test_batches_and_threads_change_nothing(toy_bundle):
    captioner, pictures = Captioner.load(toy_bundle), [picture(seed) for seed in range(40)]
    alone = [captioner.caption(image) for image in pictures]
    assert len({caption.text for caption in alone}) > 5
    assert captioner.caption_many(pictures) == alone
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(captioner.caption, pictures)) == alone


def test_a_generator_may_reuse_its_buffer(toy_bundle):
    captioner, pictures = Captioner.load(toy_bundle, threads=4), list(map(picture, range(20)))

    def frames():
        buffer = np.array(pictures[0])
        for image in pictures:
            buffer[:] = image
            yield buffer

    assert captioner.caption_many(frames()) == list(map(captioner.caption, pictures))


def test_a_newer_format_is_refused(copy):
    edit_manifest(copy, lambda manifest: manifest | {"format_version": 99})
    with pytest.raises(SetupError, match=r"format 99.*Upgrade"):
        Captioner.load(copy)


def test_a_model_of_format_1_keeps_its_id_when_it_is_written_again(tmp_path):
    def written(manifest):
        manifest.write(path := tmp_path / "manifest.json")
        assert Manifest.read(path) == manifest
        return Manifest.read(path).derive_id()

    manifest = Manifest(
        name="old",
        preprocessing=Preprocessing(8),
        decoder=DecoderInfo(1),
        vocabulary=("cat",),
        labels=(Label("cat", ("cats",)),),
        detection_threshold=0.5,
    )
    assert written(manifest) == "old@404bee"  # as commit df0b56e derives it
    assert "spelling" not in (tmp_path / "manifest.json").read_text()
    changes = {"extra_outputs": ("boxes",), "tokenizer": "scripts", "spelling": Spelling()}
    for key, value in changes.items():
        assert written(replace(manifest, **{key: value})) != "old@404bee"


def test_newer_sections_leave_the_default_model_as_it_is():
    manifest = Bundle.open().manifest
    assert manifest.derive_id() == manifest.model_id


@pytest.mark.parametrize("field", ["vocabulary", "labels"])
@pytest.mark.parametrize("original", ["toy", "bundle", "slim-bundle", "objects-bundle"])
def test_words_and_labels_are_held_to_the_graphs(toy_bundle, tmp_path, field, original):
    source = toy_bundle if original == "toy" else FORMAT_1 / original
    copy = shutil.copytree(source, tmp_path / "bundle")
    edit_manifest(copy, lambda manifest: manifest | {"provenance": {}}, on_purpose=False)
    assert Bundle.open(copy).manifest.model_id == Bundle.open(source).manifest.model_id
    edit_manifest(copy, lambda manifest: manifest | {field: manifest[field][::-1]}, False)
    with pytest.raises(SetupError, match="has changed since it was exported"):
        Bundle.open(copy)


@pytest.mark.parametrize("field", ["vocabulary", "labels"])
def test_a_manifest_edited_on_purpose_is_another_model_and_must_fit(copy, field):
    before = Captioner.load(copy).model
    edit_manifest(copy, lambda manifest: manifest | {field: manifest[field][::-1]})
    assert Captioner.load(copy).model not in ("", before)
    edit_manifest(copy, lambda manifest: manifest | {field: manifest[field][1:]})
    with pytest.raises(SetupError, match=f'"{field}" in .* but the graphs were made for'):
        Captioner.load(copy)


def graphs(*middle):
    return {"graphs": [{"name": name} for name in ("encoder", *middle, "decoder_step")]}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"decoder": {}}, "decoder.state_size: Field required"),
        ({"labels": [{"name": 1}]}, "labels.0.name: Input should be a valid string"),
        ({"tokenizer": "bytes"}, "tokenizer 'bytes'.*Upgrade"),
        ({"graphs": []}, 'must begin with "encoder"'),
        (graphs("../detector"), "plain name"),
        (graphs("detector", "detector"), "name of its own"),
        (graphs("perception"), "name of its own"),
    ],
)
def test_a_wrong_manifest_names_the_field(copy, change, cause):
    edit_manifest(copy, lambda manifest: manifest | change)
    with pytest.raises(SetupError, match=cause):
        Bundle.open(copy)


def test_the_bundles_tokenizer_splits_options_and_joins_captions(copy, monkeypatch):
    tokenizer = SimpleNamespace(split=lambda text: re.findall("[^+]+", text), join="+".join)
    monkeypatch.setitem(TOKENIZERS, "plus", tokenizer)
    edit_manifest(copy, lambda manifest: manifest | {"tokenizer": "plus"})
    captioner = Captioner.load(copy)
    assert captioner.caption(picture(), Options(prefix="a+cat", max_words=2)).text == "a+cat"
    assert captioner.caption(picture(), Options(prefix="a cat")).words[0].word == "a cat"


def test_a_manifest_without_the_optional_fields_loads(copy):
    optional = ("veto_threshold", "familiarity_threshold", "provenance")
    optional += ("graphs", "extra_outputs", "tokenizer")
    edit_manifest(copy, lambda manifest: {k: v for k, v in manifest.items() if k not in optional})
    assert Captioner.load(copy).caption(picture()).warnings == ()


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("decoder_step/1/model.onnx", b"x", "does not match its checksum"),
        ("condition/1/model.onnx", None, "is missing"),
        ("manifest.json", b"{", "cannot read"),
        ("manifest.json", None, "is not a model"),
    ],
)
def test_a_damaged_bundle_names_the_file(copy, file, content, cause):
    (copy / file).write_bytes(content) if content else (copy / file).unlink()
    with pytest.raises(SetupError, match=cause):
        Captioner.load(copy)


def test_int8_is_used_only_where_it_agrees_with_fp32(toy_bundle, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("GATECAP_CACHE", str(tmp_path))
    bundle = Bundle.open(toy_bundle)
    assert encoder_cache.prepare_encoder(bundle).precision == "int8"
    assert encoder_cache.prepare_encoder(bundle, "fp32").precision == "fp32"
    monkeypatch.setattr(encoder_cache, "LEAST_AGREEMENT", 1.01)
    assert encoder_cache.prepare_encoder(bundle).precision == "fp32"
    assert "strays from full precision" in caplog.text


def test_a_failed_write_leaves_what_was_there(tmp_path):
    (tmp_path / "folder").mkdir()
    file = tmp_path / "folder" / "file"
    file.write_text("mine")
    with pytest.raises(KeyError), atomic_file(file) as draft:
        draft.write_text("half")
        raise KeyError
    with pytest.raises(KeyError), atomic_folder(file.parent):
        raise KeyError
    assert file.read_text() == "mine"
    assert sorted(tmp_path.rglob("*")) == [file.parent, file]
