"""The page, in real Chromium."""

import json
import shutil
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from gatecap import Options
from gatecap.bundle.folder import Bundle
from gatecap.text.labels import Label
from support.browser import VERIFIED, assert_shows_verified, gate_bars
from support.gateway import photo, running_gateway
from support.pictures import encoded, picture

MARKUP = "<img src=x onerror=alert(1)>"
CAPTION = "**/v1/caption*"

SEND_FILE = """([kind, bytes]) => {
    const data = new DataTransfer();
    const details = {type: "image/png", lastModified: 1};
    data.items.add(new File([new Uint8Array(bytes)], `${kind}.png`, details));
    document.body.dispatchEvent(kind === "drop"
        ? new DragEvent(kind, {dataTransfer: data, bubbles: true})
        : new ClipboardEvent(kind, {clipboardData: data, bubbles: true}));
}"""


@pytest.fixture
def page(page, gateway):
    page.goto(gateway.http)
    return page


def files(**contents):
    return [{"name": name, "mimeType": "image/png", "buffer": x} for name, x in contents.items()]


def choose(page, **contents):
    page.set_input_files("#files", files(**contents))


def choose_many(page, seeds):
    choose(page, **{str(seed): photo(seed) for seed in seeds})


def texts(library, seeds, **options):
    return [x.text for x in library.caption_many(map(photo, seeds), Options(**options))]


def press(page, name):
    """Reach a control with Tab alone, and press it."""
    target = page.get_by_role("button", name=name, exact=True)
    for _ in range(30):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return page.keyboard.press("Enter")
    pytest.fail(f"Tab never reaches {name}")


def clipboard(page, notice):
    expect(page.locator("#notice")).to_have_text(notice)
    return page.evaluate("navigator.clipboard.readText()")


def hold_requests(page, count):
    """The next requests for a caption wait in the list that this gives."""
    held = []
    page.route(CAPTION, lambda route: held.append(route) if len(held) < count else route.fallback())
    return held


def wait_for(page, held, count):
    for _ in range(1200):
        if len(held) >= count:
            return
        page.wait_for_timeout(50)
    pytest.fail(f"{count} requests were never sent")


@pytest.mark.parametrize("kind", ["drop", "paste"])
def test_a_model_without_confidence_shows_its_gates_and_objects(page, library, kind):
    expected = library.caption(photo())
    page.evaluate(SEND_FILE, [kind, list(photo())])
    expect(page.locator(".caption")).to_have_text(expected.text)
    gates = [word.gate for word in expected.words]
    assert gate_bars(page.locator(".caption .word")) == pytest.approx(gates, abs=0.01)
    labels = [f"{found.label} {found.score:.2f}" for found in expected.objects]
    assert labels
    expect(page.locator(".objects li")).to_have_text(labels)
    expect(page.locator(".legend")).to_contain_text("This model gives no confidence")
    expect(page.locator(".doubtful, [data-box]")).to_have_count(0)

    page.evaluate(SEND_FILE, [kind, list(photo())])
    expect(page.get_by_role("status")).to_contain_text("1 of 1 captionedAlready in the list")


def test_doubt_and_boxes_are_shown_and_a_warned_caption_is_copied_marked(page):
    record = replace(VERIFIED, warnings=("a guess",)).to_dict()
    page.route(CAPTION, lambda route: route.fulfill(json=record))
    choose(page, a=encoded(picture(0).resize((300, 900))))
    assert_shows_verified(page)
    page.get_by_role("button", name="Copy: a").click()
    assert clipboard(page, "Copied, marked as uncertain.") == f"Uncertain: {VERIFIED.text}"


def test_a_heic_or_tiff_shows_its_photo(page):
    import pillow_heif

    pillow_heif.register_heif_opener()
    choose(page, heic=encoded(picture(0), "HEIF"), tiff=encoded(picture(1), "TIFF"))
    expect(page.locator(".photo img")).to_have_count(2)
    sizes = (
        "all => Promise.all(all.map(x => x.decode().then(() => [x.naturalWidth, x.naturalHeight])))"
    )
    assert page.locator(".photo img").evaluate_all(sizes) == [list(picture(0).size)] * 2


def test_choose_copy_and_download_by_keyboard(page, library):
    first, second = texts(library, [1, 2])
    with page.expect_file_chooser() as chooser:
        press(page, "Choose photos")
    chooser.value.set_files(files(a=photo(1), bad=b"junk", **{"=b": photo(2)}))
    expect(page.get_by_role("status")).to_have_text("2 of 3 captioned, 1 failed")
    expect(page.locator(".failed .note")).to_contain_text("not an image")

    press(page, "Copy all")
    copied = clipboard(page, "Copied 2 captions. Left out: 1 failed.")
    assert copied == f"a\t{first}\n./=b\t{second}"
    with page.expect_download() as download:
        press(page, "Download JSON Lines")
    expect(page.locator("#notice")).to_have_text("Downloaded 2 captions and 1 error.")
    a, bad, b = map(json.loads, download.value.path().read_text().splitlines())
    assert (a["file_name"], a["text"], b["text"]) == ("a", first, second)
    assert list(bad) == ["file_name", "error"]
    press(page, "Copy: =b")
    assert clipboard(page, "Copied.") == second
    press(page, "Clear")
    expect(page.locator(".card")).to_have_count(0)


def test_copy_and_download_say_what_is_unfinished(page):
    held = hold_requests(page, 2)
    choose_many(page, range(2))
    for name, verb in (("Copy all", "copy"), ("Download JSON Lines", "download")):
        page.get_by_role("button", name=name).click()
        expect(page.locator("#notice")).to_have_text(f"There is no caption to {verb}.")
    wait_for(page, held, 2)
    held[0].continue_()
    expect(page.locator("#progress")).to_have_text("1 of 2 captioned")
    page.get_by_role("button", name="Download JSON Lines").click()
    expect(page.locator("#notice")).to_have_text("Downloaded 1 caption. Left out: 1 unfinished.")
    held[1].continue_()


def test_a_batch_keeps_its_options_until_caption_again(page, library):
    held = hold_requests(page, 4)
    choose_many(page, range(6))
    wait_for(page, held, 4)
    page.get_by_text("Options").press("Enter")
    page.get_by_label("Never write").fill("dog; red cat")
    expect(page.locator("#bans")).to_contain_text(
        "Bans “dog” and the phrase “red cat”. To ban each"
    )
    page.get_by_label("Start with").fill("th")
    for route in held:
        route.continue_()
    expect(page.locator(".caption")).to_have_text(texts(library, range(6)))

    with page.expect_request(CAPTION) as sent:
        page.keyboard.type("e\n")
    assert parse_qs(urlsplit(sent.value.url).query)["banned"] == ["dog", "red cat"]
    expected = texts(library, range(6), prefix="the", banned=["dog", "red cat"])
    expect(page.locator(".caption")).to_have_text(expected)


def test_a_bad_option_gives_one_message_at_its_field_and_captions_stay(page, library):
    choose_many(page, range(6))
    expect(page.locator(".caption")).to_have_text(texts(library, range(6)))
    page.get_by_text("Options").click()
    most, start, never = "Most words", "Start with", "Never write"
    for values, message in (
        ({most: "100"}, "“Most words” must be a whole number from 1 to 64, not 100."),
        ({most: "2.5"}, "“Most words” must be a whole number, 1 or more."),
        ({start: "a cat", most: "1"}, "“Start with” has 2 words, but “Most words” is 1."),
        (
            {start: "prefix", never: "prefix"},
            '“Start with” has "prefix", which is also in “Never write”.',
        ),
    ):
        for label in (most, start, never):
            page.get_by_label(label).fill(values.get(label, ""))
        page.get_by_role("button", name="Caption again").click()
        expect(page.get_by_role("alert")).to_have_text([message])
        field = page.get_by_label(next(iter(values)))
        expect(field).to_be_focused()
        expect(field.locator("xpath=../..")).to_contain_text(message)
        expect(page.get_by_role("status")).to_have_text("6 of 6 captioned")

    choose_many(page, [6])
    expect(page.locator("#stopped")).to_contain_text("1 photo still to caption")
    page.get_by_label(start).fill("")
    page.get_by_role("button", name="Caption the rest").click()
    expected = texts(library, range(6)) + texts(library, [6], banned=["cat"])
    expect(page.locator(".caption")).to_have_text(expected)


def test_it_asks_before_captions_are_lost(page):
    choose_many(page, [0])
    with page.expect_popup() as docs:
        page.get_by_role("link", name="API").click()
    docs.value.close()
    with page.expect_event("dialog") as asked:
        page.evaluate("setTimeout(() => location.reload())")
    assert asked.value.type == "beforeunload"
    asked.value.dismiss()
    expect(page.get_by_role("status")).to_have_text("1 of 1 captioned")


def test_after_an_outage_one_action_finishes_the_rest(page, toy_bundle, library):
    with running_gateway(toy_bundle, "--max-bytes", 100_000) as first:
        page.goto(first.http)
        choose_many(page, range(2))
        choose(page, large=photo().ljust(100_001))
        expect(page.get_by_role("status")).to_have_text("2 of 3 captioned, 1 failed")
        expect(page.locator(".failed .note")).to_have_text(
            "too large for this gateway: the image is over the limit of 100,000 bytes"
        )
    page.get_by_text("Options").click()
    page.get_by_role("button", name="Caption again").click()
    choose_many(page, range(2, 9))
    expect(page.get_by_role("alert")).to_have_text(
        ["The gateway cannot be reached. Finished captions are kept. 10 photos still to caption."]
    )
    expect(page.locator(".caption:not(:empty)")).to_have_text(texts(library, range(2)))
    expect(page.get_by_role("button", name="Retry")).to_have_count(0)
    with running_gateway(toy_bundle, "--http-port", urlsplit(first.http).port):
        page.get_by_role("button", name="Caption the rest").click()
        expect(page.get_by_role("status")).to_have_text("10 of 10 captioned")
        expect(page.locator(".caption")).to_have_text(texts(library, [0, 1, 0, *range(2, 9)]))
        expect(page.get_by_role("alert")).to_have_count(0)


def test_it_asks_once_for_the_key_and_shows_markup_as_text(page, toy_bundle, tmp_path):
    shutil.copytree(toy_bundle, tmp_path, dirs_exist_ok=True)
    manifest = Bundle.open(tmp_path).manifest
    words = tuple(f"{MARKUP}{number}" for number in range(len(manifest.vocabulary)))
    labels = tuple(Label(MARKUP) for _ in manifest.labels)
    Bundle.seal(tmp_path, replace(manifest, vocabulary=words, labels=labels))
    with running_gateway(tmp_path, "--api-key", "open-sesame") as gateway:
        assert gateway.post(photo(), "/v1/preview").status_code == 401
        page.goto(gateway.http)
        late = hold_requests(page, 1)
        choose(page, **{MARKUP: photo(), "b": photo(1)})
        expect(page.get_by_label("API key")).to_be_focused()
        page.keyboard.type("wrong\n")
        expect(page.get_by_role("alert")).to_have_text("The gateway did not accept that key.")
        page.keyboard.type("open-sesame \n")
        expect(page.get_by_role("status")).to_have_text("1 of 2 captioned")
        late[0].continue_()  # It has no key, and is refused after the right one is in.
        expect(page.get_by_role("status")).to_have_text("2 of 2 captioned")
        expect(page.get_by_label("API key")).to_be_hidden()
        for selector in (".name", ".caption .word", ".objects li"):
            expect(page.locator(selector).first).to_contain_text(MARKUP)
        assert page.locator("img:not([src^='blob:'])").count() == 0


def test_the_api_docs_work_offline_and_their_chat_example_runs(page, gateway):
    page.goto(f"{gateway.http}/docs")
    page.get_by_text("/v1/chat/completions").first.click()
    page.get_by_role("button", name="Try it out").click()
    with page.expect_response("**/v1/chat/completions") as reply:
        page.get_by_role("button", name="Execute").click()
    assert reply.value.json()["caption"]["text"]
    paths = gateway.get("/openapi.json").json()["paths"]
    body = paths["/v1/responses"]["post"]["requestBody"]["content"]["application/json"]["example"]
    assert gateway.post(path="/v1/responses", json=body).json()["caption"]["text"]
