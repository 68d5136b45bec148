"""A user's own words, from text alone, with the real SigLIP."""

from itertools import product
from pathlib import Path

from skimage import data

from gatecap import Captioner

# None of these is a built-in label.
SCENES = {
    "chelsea.png": ("tabby", ("with green eyes", "with long whiskers", "with striped fur")),
    "coffee.png": ("café-crème", ("on a saucer", "with a spoon", "in a red cup")),
    "rocket.jpg": ("spacecraft", ("on the launch pad", "between steel towers", "before launch")),
}


def test_the_corpus_own_objects_reach_the_captions_and_are_gated(tmp_path, in_process, caplog):
    sentences = [
        f"A {adjective} {name} {place}."
        for name, places in SCENES.values()
        for adjective, place in product(("fine", "small", "single", "nice"), places)
    ]
    (text := tmp_path / "text.csv").write_bytes(
        "\r\n".join(["Caption", *sentences]).encode("cp1252")
    )
    tiny = ["decoder.width=64", "decoder.embedding_width=32", "fitting.batch_size=16"]
    tiny += ["fitting.epochs=20", "fitting.patience=20", "detector.builtin_labels=none"]
    changes = [part for setting in tiny for part in ("--set", setting)]
    in_process("train", "default", "--text", text, *changes, "--output", tmp_path / "run")
    assert "Object words from your text: café-crème, spacecraft, tabby" in caplog.text
    in_process("export", tmp_path / "run", "--slim", "--output", tmp_path / "bundle")
    assert sum(x.stat().st_size for x in (tmp_path / "bundle").rglob("*.onnx")) < 2e6

    photo, page = Path(data.__file__).with_name("chelsea.png"), tmp_path / "page.html"
    in_process(
        "explain",
        photo,
        "--model",
        tmp_path / "bundle",
        "--run",
        tmp_path / "run",
        "--output",
        page,
    )
    nearest = page.read_text().partition("Nearest training sentences")[2]
    assert "tabby" in nearest
    assert "spacecraft" not in nearest

    captioner = Captioner.load(tmp_path / "bundle")
    for file, (name, _) in SCENES.items():
        caption = captioner.caption(Path(data.__file__).with_name(file))
        words = {word.word: word for word in caption.words}
        assert words[name].is_object
        assert words[name].gate > 0.5 > caption.words[0].gate
