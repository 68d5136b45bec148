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
        Word("near", 0.4, 0.3, False, 0.5),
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
    page, problems = context.new_page(), []

    def refuse(route):
        problems.append(route.request.url)
        route.abort()

    context.route(lambda url: not url.startswith(("http://127.0.0.1:", "file:", "blob:")), refuse)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda line: "Security Policy" in line.text and problems.append(line.text))
    yield page
    context.close()
    assert problems == []


def assert_shows_verified(page):
    """What every page must do with `VERIFIED`: on a desk, then on a phone in dark mode."""
    words = page.locator(".caption .word")
    expect(page.locator(".caption")).to_have_text(VERIFIED.text)
    expect(page.locator(".caption .doubtful")).to_have_text(["car"])
    assert "?" in words.last.evaluate("word => getComputedStyle(word, '::before').content")
    expect(page.locator(".legend")).to_contain_text("confidence, the chance")
    expect(page.locator(".legend")).to_contain_text("drew on the image")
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
    page.keyboard.press("Tab")
    assert _outline(page) == pytest.approx(CAR, abs=0.01)
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(21, 23, 26)"


def gate_bars(words):
    """How much of each word's width its bar fills."""
    images = words.evaluate_all("all => all.map(x => getComputedStyle(x).backgroundImage)")
    return [round(float(image.split("%")[0].split()[-1]) / 100, 4) for image in images]


def _outline(page):
    photo, box = (page.locator(x).bounding_box() for x in (".photo img", ".outline"))
    left, top = box["x"] - photo["x"], box["y"] - photo["y"]
    edges = (left, top, left + box["width"], top + box["height"])
    return [edge / photo[side] for edge, side in zip(edges, ("width", "height") * 2, strict=True)]
