"""The page, in real Chromium."""

import json
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from gatecap import Options
from gatecap.bundle.folder import Bundle
from gatecap.text.labels import Label
from support.gateway import needs, photo, running_gateway

MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=60_000)

SEND_FILE = """([kind, bytes]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], `${kind}.png`, {type: "image/png"}));
    document.body.dispatchEvent(kind === "drop"
        ? new DragEvent(kind, {dataTransfer: data, bubbles: true})
        : new ClipboardEvent(kind, {clipboardData: data, bubbles: true}));
}"""


@pytest.fixture(scope="module")
def browser():
    program = needs("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """It may reach nothing but its gateway, and no script may fail."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(60_000)
    opened, problems = context.new_page(), []

    def refuse(route):
        problems.append(route.request.url)
        route.abort()

    context.route(lambda url: not url.startswith("http://127.0.0.1:"), refuse)
    opened.on("pageerror", lambda error: problems.append(error))
    opened.on("console", lambda line: "Security Policy" in line.text and problems.append(line.text))
    yield opened
    context.close()
    assert problems == []


def files(**contents):
    return [{"name": name, "mimeType": "image/png", "buffer": x} for name, x in contents.items()]


def choose(page, **contents):
    page.set_input_files("#files", files(**contents))


def press(page, name):
    """Reach a control with Tab alone, and press it."""
    target = page.get_by_role("button", name=name, exact=True)
    for _ in range(30):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return page.keyboard.press("Enter")
    pytest.fail(f"Tab never reaches {name}")


def clipboard(page):
    expect(page.get_by_role("status")).to_have_text("Copied")
    return page.evaluate("navigator.clipboard.readText()")


@pytest.mark.parametrize("kind", ["drop", "paste"])
def test_each_word_is_shaded_by_its_gate_beside_the_objects(page, gateway, library, kind):
    expected = library.caption(photo())
    page.goto(gateway.http)
    page.evaluate(SEND_FILE, [kind, list(photo())])
    expect(page.locator(".caption")).to_have_text(expected.text)
    colours = page.locator(".word").evaluate_all(
        "words => words.map(word => getComputedStyle(word).backgroundColor)"
    )
    opacities = [float(colour.partition("/")[2].strip(" )") or 1) for colour in colours]
    assert opacities == pytest.approx([word.gate for word in expected.words], abs=0.01)
    labels = [f"{found.label} {found.score:.2f}" for found in expected.objects]
    assert labels
    expect(page.locator(".objects li")).to_have_text(labels)


def test_choose_copy_and_download_by_keyboard(page, gateway, library):
    first, second = library.caption_many([photo(1), photo(2)])
    page.goto(gateway.http)
    with page.expect_file_chooser() as chooser:
        press(page, "Choose photos")
    chooser.value.set_files(files(a=photo(1), bad=b"junk", b=photo(2)))
    expect(page.get_by_role("status")).to_have_text("2 of 3 captioned, 1 failed")
    expect(page.locator(".failed .note")).to_contain_text("not an image")

    press(page, "Copy all")
    assert clipboard(page) == f"a\t{first.text}\nb\t{second.text}"
    with page.expect_download() as download:
        press(page, "Download JSON Lines")
    a, bad, b = map(json.loads, download.value.path().read_text().splitlines())
    assert (a["file_name"], a["text"], b["text"]) == ("a", first.text, second.text)
    assert list(bad) == ["file_name", "error"]
    press(page, "Copy: b")
    page.wait_for_function(
        "async text => await navigator.clipboard.readText() === text", arg=second.text
    )
    assert clipboard(page) == second.text
    press(page, "Clear")
    expect(page.locator(".card")).to_have_count(0)


def test_options_caption_again(page, gateway, library):
    page.goto(gateway.http)
    choose(page, **{str(seed): photo(seed) for seed in range(6)})
    page.get_by_text("Options").press("Enter")
    page.get_by_label("Never write").fill("dog, red")
    page.get_by_label("Start with").fill("the")
    page.keyboard.press("Enter")
    options = Options(prefix="the", banned=["dog", "red"])
    expected = library.caption_many(map(photo, range(6)), options)
    expect(page.locator(".caption")).to_have_text([caption.text for caption in expected])


def test_it_asks_for_the_key_and_shows_markup_as_text(page, toy_bundle, tmp_path):
    shutil.copytree(toy_bundle, tmp_path, dirs_exist_ok=True)
    manifest = Bundle.open(tmp_path).manifest
    words = tuple(f"{MARKUP}{number}" for number in range(len(manifest.vocabulary)))
    labels = tuple(Label(MARKUP) for _ in manifest.labels)
    Bundle.seal(tmp_path, replace(manifest, vocabulary=words, labels=labels))
    with running_gateway(tmp_path, "--api-key", "open-sesame") as gateway:
        page.goto(gateway.http)
        choose(page, **{MARKUP: photo()})
        expect(page.get_by_label("API key")).to_be_focused()
        page.keyboard.type("open-sesame\n")
        for selector in (".name", ".word", ".objects li"):
            expect(page.locator(selector).first).to_contain_text(MARKUP)
        assert page.locator("img").count() == 0


def test_the_api_docs_work_offline(page, gateway):
    page.goto(f"{gateway.http}/docs")
    expect(page.get_by_text("/v1/chat/completions").first).to_be_visible()
