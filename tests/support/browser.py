"""Pages in real Chromium, and a record that has all that a page can show."""

from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from gatecap import Caption, DetectedObject, Word
from support.gateway import needs

expect.set_options(timeout=60_000)

CAT, CAR = (0.1, 0.3, 0.5, 0.9), (0.6, 0.0, 1.0, 0.4)
VERIFIED = Caption(
    "a cat near a car",
    (
        Word("a", 0.2, 0.9, False),
        Word("cat", 0.9, 0.8, True, 0.97, CAT),
        Word("near", 0.4, 0.3, False, 0.8),
        Word("a", 0.0, 0.9, False),
        Word("car", 1.0, 0.6, True, 0.12, CAR),
    ),
    (DetectedObject("cat", 0.98, CAT),),
    (),
    "model",
    0.8,
    0.61,
)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=needs("chromium"))


@contextmanager
def open_page(browser):
    """It may reach nothing but loopback and files, and no script may fail."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(60_000)
    problems = []

    def refuse(route):
        problems.append(route.request.url)
        route.abort()

    context.route(lambda url: not url.startswith(("http://127.0.0.1:", "file:", "blob:")), refuse)
    context.on("weberror", lambda error: problems.append(error.error))
    context.on("console", lambda x: "Security Policy" in x.text and problems.append(x.text))
    yield context.new_page()
    context.close()
    assert problems == []


def assert_shows_verified(page):
    """What every page must do with `VERIFIED`: on a desk, then on a phone in dark mode."""
    words = page.locator(".caption .word")
    expect(page.locator(".caption")).to_have_text(VERIFIED.text)
    expect(page.locator(".caption .doubtful")).to_have_text(["car"])
    assert "?" in words.last.evaluate("word => getComputedStyle(word, '::before').content")
    for explained in ("confidence, the chance", "drew on the image", "Boxes are rough"):
        expect(page.locator(".legend").get_by_text(explained)).to_be_visible()
    assert page.evaluate("find('cat near a car')"), "the browser's find matches a phrase"
    expect(page.locator(".objects li")).to_have_text(["cat"])  # with no second confidence
    page.wait_for_function("() => document.querySelector('.photo img')?.naturalWidth")
    assert gate_bars(words) == [word.gate for word in VERIFIED.words]

    words.nth(1).hover()
    assert _outline(page) == pytest.approx(CAT, abs=0.01)
    words.first.hover()
    expect(page.locator(".outline")).to_have_count(0)
    page.locator(".objects li").hover()
    assert _outline(page) == pytest.approx(CAT, abs=0.01)

    page.mouse.move(0, 0)
    page.set_viewport_size({"width": 320, "height": 640})
    page.emulate_media(color_scheme="dark")
    words.nth(1).focus()
    page.keyboard.press("b" if page.locator("#list").count() else "Tab")
    assert _outline(page) == pytest.approx(CAR, abs=0.01)
    assert_fits(page)
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(21, 23, 26)"


def assert_fits(page):
    """No control is cut off at the side."""
    outside = """all => all.filter(x => x.checkVisibility())
        .filter(x => x.getBoundingClientRect().right > innerWidth).map(x => x.outerHTML)"""
    assert page.locator("button, input, select, a").evaluate_all(outside) == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def look(page):
    """Wait, as a person would, until the current photo can have been seen."""
    page.wait_for_function(
        "() => document.querySelector('#list:not(.settling) [aria-current] img')?.complete"
    )


def retype(page, text):
    """In the field that has the focus, with real keys."""
    page.keyboard.press("Control+a")
    page.keyboard.press("Delete")
    page.keyboard.type(text)


def search(page, text):
    page.get_by_label("Search").click()
    retype(page, text)


def correct(page, text, keywords=None):
    """The current photo's caption."""
    page.keyboard.press("e")
    retype(page, text)
    if keywords is not None:
        page.keyboard.press("Tab")
        retype(page, keywords)
    page.keyboard.press("Enter")


def replace_words(page, find, replacement):
    """As far as the preview."""
    page.get_by_role("button", name="Replace…").click()
    retype(page, f"{find}\n")
    retype(page, replacement)


def gate_bars(words):
    """How much of each word's width its bar fills."""
    images = words.evaluate_all("all => all.map(x => getComputedStyle(x).backgroundImage)")
    return [round(float(image.split("%")[0].split()[-1]) / 100, 4) for image in images]


def _outline(page):
    photo, box = (page.locator(x).bounding_box() for x in (".photo img", ".outline"))
    left, top = box["x"] - photo["x"], box["y"] - photo["y"]
    edges = (left, top, left + box["width"], top + box["height"])
    return [edge / photo[side] for edge, side in zip(edges, ("width", "height") * 2, strict=True)]
