"""The page, in real Chromium."""

import base64
import json
import shutil
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import pytest
from PIL import Image
from playwright.sync_api import expect

from gatecap import DetectedObject, Options
from gatecap.bundle.folder import Bundle
from gatecap.text.labels import Label
from gatecap_client.outputs.examples import read_examples
from support.browser import (
    VERIFIED,
    assert_fits,
    assert_shows_verified,
    correct,
    gate_bars,
    look,
    replace_words,
    retype,
    search,
)
from support.commands import reviewing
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

# Like a slow disk: later transactions wait for this one, and are counted.
HOLD_DATABASE = """() => new Promise((held) => {
    indexedDB.open("gatecap /").onsuccess = ({target}) => {
        const store = target.result.transaction("photos", "readwrite").objectStore("photos");
        const hold = () => isHeld && (store.count().onsuccess = hold);
        const {transaction} = IDBDatabase.prototype;
        IDBDatabase.prototype.transaction = function (...given) {
            transactions += 1;
            return transaction.apply(this, given);
        };
        Object.assign(window, {isHeld: true, transactions: 0});
        hold();
        held();
    };
})"""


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


def expect_captions(page, expected):
    """In the order of their names."""
    expect(page.locator("#cancel")).to_be_hidden()
    page.get_by_label("Order").select_option("name")
    expect(page.locator(".caption")).to_have_text(expected)


def expect_progress(page, text):
    expect(page.locator("#progress")).to_have_text(text)


def expect_stored(page):
    expect(page.locator("#progress")).to_have_attribute("aria-busy", "false")


def reload(page):
    """Until the list is stored the page asks to stay, which Playwright would decline."""
    expect_stored(page)
    page.reload()


def answer(route, caption):
    """Playwright cannot read an uploaded file back, so the picture is always the same."""
    jpeg = encoded(picture(0).resize((300, 900)), "JPEG")
    route.fulfill(json=caption.to_dict() | {"picture": base64.b64encode(jpeg).decode()})


def answer_with(page, **records):
    """Uploads of these names, whose captions are these."""
    answers = iter(records.values())
    page.route(CAPTION, lambda route: answer(route, next(answers)))
    for number, name in enumerate(records, 1):
        choose(page, **{name: photo(number)})
        expect_progress(page, f"{number} of {number} captioned")
    page.get_by_label("Order").select_option("name")
    page.locator(".card").first.focus()


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    return list(map(json.loads, download.value.path().read_text().splitlines()))


def type_in(page, label, text):
    page.get_by_label(label).click()
    retype(page, text)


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
    assert expected.objects
    expect(page.locator(".objects li")).to_contain_text([x.label for x in expected.objects])
    expect(page.get_by_text("This model gives no confidence")).to_be_visible()
    expect(page.locator(".caption .doubtful, [data-box]")).to_have_count(0)

    page.evaluate(SEND_FILE, [kind, list(photo())])
    expect(page.locator("#bar")).to_contain_text("1 of 1 captionedAlready in the list")


def test_doubt_and_boxes_are_shown_and_a_warned_caption_is_copied_marked(page):
    page.route(CAPTION, lambda route: answer(route, replace(VERIFIED, warnings=("a guess",))))
    choose(page, a=encoded(picture(0).resize((300, 900))))
    assert_shows_verified(page)
    page.get_by_role("button", name="Copy", exact=True).click()
    assert clipboard(page, "Copied, marked as uncertain.") == f"Uncertain: {VERIFIED.text}"


def test_a_heic_or_tiff_shows_its_photo_after_one_upload(page):
    import pillow_heif

    pillow_heif.register_heif_opener()
    uploads = []
    page.on("request", lambda x: x.method == "POST" and uploads.append(x))
    choose(page, heic=encoded(picture(0), "HEIF"), tiff=encoded(picture(1), "TIFF"))
    expect(page.locator(".photo img[src]")).to_have_count(2)
    sizes = (
        "all => Promise.all(all.map(x => x.decode().then(() => [x.naturalWidth, x.naturalHeight])))"
    )
    assert page.locator(".photo img").evaluate_all(sizes) == [list(picture(0).size)] * 2
    assert len(uploads) == 2


def test_a_white_logo_shows_as_the_model_saw_it(page):
    logo = Image.new("RGBA", (60, 60))
    logo.paste("white", (20, 20, 40, 40))
    choose(page, logo=encoded(logo))
    corner = """async image => {
        await image.decode();
        const context = new OffscreenCanvas(1, 1).getContext("2d");
        context.drawImage(image, 0, 0);
        return [...context.getImageData(0, 0, 1, 1).data];
    }"""
    assert page.locator(".photo img[src]").evaluate(corner) == pytest.approx(
        [64] * 3 + [255], abs=3
    )


def test_choose_copy_download_and_clear_by_keyboard(page, library):
    first, second = texts(library, [1, 2])
    with page.expect_file_chooser() as chooser:
        press(page, "Choose photos")
    chooser.value.set_files(files(a=photo(1), bad=b"junk", **{"=b": photo(2)}))
    expect_progress(page, "2 of 3 captioned, 1 failed")
    expect(page.locator(".card").first).to_contain_text("not an image")

    press(page, "Copy all")
    copied = clipboard(page, "Copied 2 captions. Left out: 1 failed.")
    assert copied == f"a\t{first}\n./=b\t{second}"
    a, bad, b = rows = downloaded(page)
    expect(page.locator("#notice")).to_have_text("Downloaded 2 captions and 1 error.")
    assert a == {"file_name": "a", **library.caption(photo(1)).to_dict()}
    assert (list(bad), b["text"]) == (["file_name", "error"], second)
    press(page, "Clear")
    expect(page.locator(".card")).to_have_count(0)
    page.keyboard.press("u")
    expect(page.locator(".card")).to_have_count(3)
    reload(page)
    expect_progress(page, "2 of 3 captioned, 1 failed")
    assert downloaded(page) == rows
    press(page, "Clear")
    reload(page)
    choose(page, a=photo(1))
    expect_progress(page, "1 of 1 captioned")


def test_corrections_outlast_a_reload_and_reach_copy_and_download(page):
    answer_with(page, **dict.fromkeys(["a.png", "b.png", "c.png", "d.png"], VERIFIED))
    page.keyboard.type("/\n")
    look(page)
    page.keyboard.press("a")
    correct(page, "=Zoë's cat", keywords="cat, Zoë")
    look(page)
    page.keyboard.press("r")
    replace_words(page, "near", "on top of")
    page.keyboard.press("Enter")
    expect(page.locator("#notice")).to_have_text("Changed 2 captions.")
    reload(page)
    replaced = "a cat on top of a car"
    expect(page.locator(".card")).to_have_count(4)
    expect_captions(page, [replaced, "=Zoë's cat", "", replaced])
    expect(page.locator(".caption .doubtful")).to_have_text(["car"])

    page.get_by_role("button", name="Copy all").click()
    copied = clipboard(page, "Copied 3 captions. Left out: 1 rejected.")
    assert copied == f"a.png\t{replaced}\nb.png\t'=Zoë's cat\nd.png\t{replaced}"
    a, b, c, d = downloaded(page)
    assert [x["review_state"] for x in (a, b, c, d)] == ["corrected"] * 2 + ["rejected", "kept"]
    assert [(x["label"], x["score"]) for x in b["objects"]] == [("cat", 1), ("Zoë", 1)]
    assert (b["text"], b["confidence"], c["text"], c["objects"]) == ("=Zoë's cat", None, "", [])
    words = VERIFIED.to_dict()["words"]
    assert (d["words"][:2], d["words"][-2:], d["confidence"]) == (words[:2], words[-2:], 0.61)


def test_the_download_opens_in_review_and_gives_examples(page, tmp_path):
    names = ["a.png", "b.png", "c.png", "d.png"]
    answer_with(page, **dict.fromkeys(names, replace(VERIFIED, sentence="A cat near a car.")))
    look(page)
    page.keyboard.press("a")
    correct(page, "Zoë's cat, asleep.", keywords="Zoë")
    look(page)
    page.keyboard.press("r")
    replace_words(page, "cat", "T-shirt")
    page.keyboard.press("Enter")
    rows, file, folder = downloaded(page), tmp_path / "captions.jsonl", tmp_path / "photos"
    assert rows[3]["text"] == "a t-shirt near a car"
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    folder.mkdir()
    for number, name in enumerate(names, 1):
        (folder / name).write_bytes(photo(number))
    texts = ["A T-shirt near a car.", "Zoë's T-shirt, asleep."]
    assert read_examples(file, folder) == [(folder / names[x], texts[x]) for x in (0, 1)]

    with reviewing(file, "--images", folder) as address:
        page.goto(address)
        expect(page.locator(".caption .doubtful")).to_have_text(["car"])
        page.wait_for_function("() => document.querySelector('.card img').naturalWidth")
        correct(page, "mine")
        expect_progress(page, "Saved")
        page.get_by_label("Show").select_option("all")
        expect_captions(page, [*texts, "", "mine"])
        expect(page.locator(".objects").nth(1)).to_have_text("Zoë")
    *others, last = map(json.loads, file.read_text().splitlines())
    assert (last["text"], last["review_state"]) == ("mine", "corrected")
    assert [(x["text"], x["review_state"]) for x in others] == [
        (x["text"], x["review_state"]) for x in rows[:3]
    ]


def test_replace_takes_whole_words_in_either_number_and_any_script(page):
    before = ["Man with a woman", "two men at a café", "两只小狗在玩", "a dog's T-shirt, 100%"]
    records = (replace(VERIFIED, text=text, words=(), objects=()) for text in before)
    answer_with(page, **{f"{number}.png": x for number, x in enumerate(records)})
    for find, replacement, changes in [
        ("man", "person", {0: "Person with a woman", 1: "two people at a café"}),
        ("dogs", "$& puppies", {3: "a $& puppy's T-shirt, 100%"}),
        ("cafe", "bar", {1: "two men at a bar"}),
        ("小狗", "猫", {2: "两只猫在玩"}),
        ("t-shirt", "", {3: "a dog's, 100%"}),
    ]:
        replace_words(page, find, replacement)
        page.keyboard.press("Enter")
        expect_captions(page, [changes.get(number, x) for number, x in enumerate(before)])
        page.keyboard.press("u")
        expect_captions(page, before)
    replace_words(page, "man", "woman")
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    retype(page, "ladies")
    expect(page.locator("#changes ins")).to_have_text(["Woman", "ladies"])
    page.get_by_label("Also replace “men”").uncheck()
    expect(page.locator("#replace-note")).to_have_text("1 caption would change.")


def test_replace_mends_the_article_in_english_only(page):
    before = ["A cat near an old car", "the owner of a cat", "pes a cat"]
    records = (replace(VERIFIED, text=text, words=(), objects=()) for text in before)
    answer_with(page, **{f"{number}.png": x for number, x in enumerate(records)})
    for find, replacement, after in [
        ("cat", "owl", ["An owl near an old car", "the owner of an owl", "pes a owl"]),
        ("old", "", ["An owl near a car", "the owner of an owl", "pes a owl"]),
        ("owl", "unicorn", ["A unicorn near a car", "the owner of a unicorn", "pes a unicorn"]),
    ]:
        replace_words(page, find, replacement)
        page.keyboard.press("Enter")
        expect_captions(page, after)


def test_replace_vouches_for_no_other_keyword(page):
    unsure = replace(VERIFIED, objects=(*VERIFIED.objects, DetectedObject("bus", 0.5)))
    answer_with(page, **{"a.png": unsure, "b.png": unsure})
    look(page)
    page.keyboard.press("a")
    replace_words(page, "cat", "dog")
    page.keyboard.press("Enter")
    expect(page.locator(".objects")).to_have_text(["dog", "dogbus 0.50"])
    look(page)
    page.keyboard.press("a")
    expect(page.locator(".objects")).to_have_text(["dog", "dog"])


def test_a_decision_is_on_one_photo_that_was_seen(page):
    answer_with(page, **dict.fromkeys(["a.png", "b.png", "c.png"], VERIFIED))
    look(page)
    page.clock.install()
    page.clock.pause_at(2**32)
    page.get_by_role("button", name="Accept").first.dblclick()
    page.keyboard.type("ar")
    expect(page.locator(".badge")).to_have_text(["✓ Accepted", "", ""])
    page.clock.run_for(500)
    page.keyboard.type("/c.png\na")
    expect(page.locator(".badge")).to_have_text([""])
    page.clock.run_for(500)
    page.keyboard.type("rr")
    search(page, "")
    expect(page.locator(".badge")).to_have_text(["✓ Accepted", "", "✕ Rejected"])


def test_a_closed_draft_comes_back(page):
    answer_with(page, a=VERIFIED)
    page.keyboard.type("e, asleep")
    page.set_viewport_size({"width": 320, "height": 640})
    assert_fits(page)
    page.keyboard.press("Escape")
    expect(page.locator(".caption")).to_have_text(VERIFIED.text)
    page.keyboard.type("u!\n")
    expect(page.locator(".caption")).to_have_text(f"{VERIFIED.text}, asleep!")


def test_a_list_that_is_still_being_stored_asks_to_stay_and_is_kept_whole(page):
    answer_with(page, a=VERIFIED, b=VERIFIED, c=VERIFIED)
    press(page, "Clear")
    expect_stored(page)
    page.evaluate(HOLD_DATABASE)
    page.keyboard.press("u")
    expect(page.locator("#progress")).to_have_attribute("aria-busy", "true")
    with page.expect_event("dialog") as asked:
        page.evaluate("setTimeout(() => location.reload())")
    asked.value.dismiss()
    assert page.evaluate("isHeld = false, transactions") == 1
    reload(page)
    expect_progress(page, "3 of 3 captioned")


def test_two_tabs_share_the_list_and_each_undoes_its_own_change(page, gateway):
    answer_with(page, a=VERIFIED)
    correct(page, "first")
    expect_stored(page)
    other = page.context.new_page()
    other.goto(gateway.http)
    expect(other.locator(".caption")).to_have_text("first")
    correct(other, "second")
    expect(page.locator(".caption")).to_have_text("second")
    page.keyboard.press("u")
    expect(page.locator("#notice")).to_contain_text("changed elsewhere")
    expect(page.locator(".caption")).to_have_text("second")


def test_two_uploads_of_one_name_can_be_told_apart(page):
    first, second = (x.ljust(100_000) for x in (photo(0), photo(1)))
    page.set_input_files("#files", files(**{"IMG_1.jpg": first}) + files(**{"IMG_1.jpg": second}))
    expect_progress(page, "2 of 2 captioned")
    assert [row["file_name"] for row in downloaded(page)] == ["IMG_1.jpg", "IMG_1 (2).jpg"]


def test_unanswered_requests_time_out_and_can_be_cancelled(page):
    page.clock.install()
    held = hold_requests(page, 4)
    choose_many(page, range(2))
    for name, verb in (("Copy all", "copy"), ("Download", "download")):
        page.get_by_role("button", name=name).click()
        expect(page.locator("#notice")).to_have_text(f"There is no caption to {verb}.")
    wait_for(page, held, 2)
    page.clock.fast_forward(60_000)
    expect(page.locator("#notice")).to_contain_text("2 photos failed: the gateway did not answer")
    page.get_by_role("button", name="Retry").click()
    wait_for(page, held, 4)
    held[2].continue_()
    expect_progress(page, "1 of 2 captioned")
    assert len(downloaded(page)) == 1
    expect(page.locator("#notice")).to_have_text("Downloaded 1 caption. Left out: 1 waiting.")
    page.get_by_role("button", name="Cancel").click()
    expect_progress(page, "1 of 2 captioned, 1 failed")
    page.get_by_role("button", name="Retry").click()
    expect_progress(page, "2 of 2 captioned")
    expect(page.locator("#retry")).to_be_hidden()


def test_a_batch_keeps_its_options_until_caption_again(page, library):
    held = hold_requests(page, 4)
    choose_many(page, range(6))
    wait_for(page, held, 4)
    page.get_by_text("Options").press("Enter")
    type_in(page, "Never write", "dog; red cat")
    expect(page.locator("#bans")).to_contain_text("Bans “dog” and the phrase “red cat”. To ban")
    type_in(page, "Start with", "th")
    for route in held:
        route.continue_()
    expect_captions(page, texts(library, range(6)))

    page.get_by_label("Detail").press("s")
    type_in(page, "Beam width", "2")
    with page.expect_request(CAPTION) as sent:
        type_in(page, "Start with", "the\n")
    options = {"prefix": "the", "banned": ["dog", "red cat"], "detail": "short", "beam_width": 2}
    query = parse_qs(urlsplit(sent.value.url).query)
    assert (query["banned"], query["detail"]) == (options["banned"], ["short"])
    expect_captions(page, texts(library, range(6), **options))
    page.get_by_role("button", name="Undo").click()
    expect_captions(page, texts(library, range(6)))


def test_a_bad_option_gives_one_message_at_its_field_and_captions_stay(page, library):
    choose_many(page, range(6))
    expect_progress(page, "6 of 6 captioned")
    page.get_by_text("Options").click()
    most, start, never = "Most words", "Start with", "Never write"
    for values, message in (
        ({most: "100"}, "“Most words” must be a whole number from 1 to 64, not 100."),
        ({start: "a cat", most: "1"}, "“Start with” has 2 words, but “Most words” is 1."),
        (
            {start: "prefix", never: "prefix"},
            '“Start with” has "prefix", which is also in “Never write”.',
        ),
    ):
        for label in (most, start, never):
            type_in(page, label, values.get(label, ""))
        page.get_by_role("button", name="Caption again").click()
        expect(page.get_by_role("alert")).to_have_text([message])
        field = page.get_by_label(next(iter(values)))
        expect(field).to_be_focused()
        expect(field.locator("xpath=../..")).to_contain_text(message)
        expect_progress(page, "6 of 6 captioned")

    choose_many(page, [6])
    expect_progress(page, "6 of 7 captioned, 1 failed")
    type_in(page, start, "")
    type_in(page, never, "cat")
    page.get_by_role("button", name="Retry").click()
    expect_captions(page, texts(library, range(6)) + texts(library, [6], banned=["cat"]))


def test_after_an_outage_the_failures_show_and_one_retry_finishes_them(page, toy_bundle, library):
    with running_gateway(toy_bundle, "--max-bytes", 100_000) as first:
        page.goto(first.http)
        choose_many(page, range(6))
        choose(page, large=photo().ljust(100_001))
        expect_progress(page, "6 of 7 captioned, 1 failed")
        expect(page.locator(".card").first).to_contain_text(
            "too large for this gateway: the image is over the limit of 100,000 bytes"
        )
    page.get_by_text("Options").click()
    type_in(page, "Never write", "cat\n")
    expect_progress(page, "0 of 7 captioned, 7 failed")
    expect(page.locator(".notes")).to_have_text(["the gateway could not be reached"] * 7)
    page.get_by_role("button", name="Copy all").click()
    expect(page.locator("#notice")).to_have_text("There is no caption to copy.")
    with running_gateway(toy_bundle, "--http-port", urlsplit(first.http).port):
        reload(page)
        page.get_by_role("button", name="Retry").click()
        expect_captions(page, texts(library, [*range(6), 0], banned=["cat"]))
        expect(page.locator("body")).not_to_contain_text("be reached", use_inner_text=True)


def test_it_asks_once_for_the_key_and_shows_markup_as_text(page, toy_bundle, tmp_path):
    shutil.copytree(toy_bundle, tmp_path, dirs_exist_ok=True)
    manifest = Bundle.open(tmp_path).manifest
    words = tuple(f"{MARKUP}{number}" for number in range(len(manifest.vocabulary)))
    labels = tuple(Label(MARKUP) for _ in manifest.labels)
    Bundle.seal(tmp_path, replace(manifest, vocabulary=words, labels=labels))
    with running_gateway(tmp_path, "--api-key", "open-sesame") as gateway:
        assert gateway.post(photo(), "/v1/caption-with-picture").status_code == 401
        page.goto(gateway.http)
        choose(page, **{MARKUP: photo(), "b": photo(1)})
        expect(page.get_by_label("API key")).to_be_focused()
        page.keyboard.type("wrong\n")
        expect(page.locator("#key-error")).to_have_text("The gateway did not accept that key.")
        page.keyboard.type("open-sesame \n")
        expect_progress(page, "2 of 2 captioned")
        expect(page.get_by_label("API key")).to_be_hidden()
        page.get_by_label("Order").select_option("name")
        for selector in (".name", ".caption", ".objects li"):
            expect(page.locator(selector).first).to_contain_text(MARKUP)
        assert page.locator("img[src]:not([src^='blob:'])").count() == 0
