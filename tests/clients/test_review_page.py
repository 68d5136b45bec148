"""The page of a real `gatecap review`, in real Chromium."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from gatecap_client.outputs.jobs import Job
from support.browser import assert_fits, correct, look, replace_words, search
from support.commands import reviewing
from support.outputs import captions

MARKUP = "<img src=x onerror=alert(1)> Zoë"
NAMES = ["a.jpg", "b.jpg", "c.jpg", "trip/d.jpg", f"z{MARKUP}.jpg"]


def open_by_name(page, address):
    page.goto(address)
    expect(page.get_by_role("button", name="Replace…")).to_be_enabled()
    page.get_by_label("Order").select_option("name")
    page.keyboard.type("/\n")
    look(page)


def expect_saved(page):
    expect(page.locator("#progress")).to_have_text("Saved")


@pytest.fixture
def before(caption, add_photos):
    add_photos(*NAMES)
    caption("photos", "-o", "out.csv")
    return captions("out.csv")


def test_a_review_by_keyboard(page, before):
    original = Path("out.csv").read_bytes()
    with reviewing("out.csv") as address:
        open_by_name(page, address)
        replace_words(page, before["a.jpg"].split()[0], "zebra")
        page.keyboard.press("Enter")
        expect(page.locator("#notice")).to_contain_text("Changed")
        expect_saved(page)
        assert captions("out.csv")["a.jpg"].startswith("zebra")
        page.keyboard.press("u")
        expect_saved(page)
        assert Path("out.csv").read_bytes() == original

        open_by_name(page, address)
        page.keyboard.press("a")
        correct(page, MARKUP, keywords="Zoë, harbour")
        look(page)
        page.keyboard.type("rs")
        picked = page.locator("[aria-current] .alternatives span").first.text_content()
        look(page)
        page.keyboard.press("1")
        expect_saved(page)
        assert captions("out.csv") == before | {"b.jpg": MARKUP, "c.jpg": "", NAMES[3]: picked}
        assert captions("out.csv", "objects")["b.jpg"] == "Zoë, harbour"

        page.set_viewport_size({"width": 320, "height": 640})
        assert_fits(page)
        search(page, "ZOE")
        page.get_by_role("button", name="Show 1 hidden by the filter: corrected").click()
        expect(page.locator(".caption")).to_have_text([MARKUP])


def test_undo_takes_back_only_ones_own_change(page, before):
    with reviewing("out.csv") as address:
        open_by_name(other := page.context.new_page(), address)
        open_by_name(page, address)
        other.keyboard.press("r")
        expect_saved(other)
        page.keyboard.press("j")
        correct(page, "mine")
        expect_saved(page)
        other.keyboard.type("uj")
        expect_saved(other)
        assert captions("out.csv") == before | {"b.jpg": "mine"}

        correct(other, "theirs")
        expect(other.locator("#notice")).to_contain_text("b.jpg: the caption was changed elsewhere")
        expect(other.locator(".caption").nth(1)).to_have_text("mine")
        expect(other.get_by_role("button", name="theirs")).to_be_visible()
        assert captions("out.csv")["b.jpg"] == "mine"


def test_unsaved_changes_are_counted_kept_and_retried(page, before):
    with reviewing("out.csv") as address:
        open_by_name(page, address)
        with Job.find(Path("out.csv")).open():
            correct(page, "one")
            expect(page.get_by_role("alert")).to_contain_text("1 change not saved yet. A job is")
        expect_saved(page)
        expect(page.get_by_role("alert")).to_have_count(0)
    correct(page, "two")
    correct(page, "three")
    expect(page.get_by_role("alert")).to_contain_text("2 changes not saved yet")
    expect(page.locator(".unsaved .caption")).to_have_text(["two", "three"])
    with page.expect_event("dialog") as asked:
        page.evaluate("setTimeout(() => location.reload())")
    assert asked.value.type == "beforeunload"
    asked.value.dismiss()

    page.route("**/changes", lambda route: route.abort())  # Only the new tab can save them.
    with reviewing("out.csv") as address:
        open_by_name(new := page.context.new_page(), address)
        expect_saved(new)
        assert captions("out.csv") == before | {"a.jpg": "one", "b.jpg": "two", "c.jpg": "three"}
        page.unroute("**/changes")
        expect_saved(page)
        expect(page.locator(".unsaved")).to_have_count(0)
        new.keyboard.type("uuu")
        expect_saved(new)
        assert captions("out.csv") == before


def test_a_long_job_is_searched_whole_and_drawn_in_parts(page, caption, add_photos):
    add_photos(*(f"{number}.jpg" for number in range(120)))
    caption("photos", "-o", "out.jsonl")
    with reviewing("out.jsonl") as address:
        page.goto(address)
        expect(page.locator("#count")).to_have_text("120 photos")
        expect(page.locator(".card")).to_have_count(50)
        page.keyboard.type("/\n")
        for _ in range(53):
            page.keyboard.press("Tab")
        expect(page.locator(".card").nth(53)).to_be_focused()
        expect(page.locator(".card:focus .gated").first).to_be_visible()
        last = json.loads(Path("out.jsonl").read_text().splitlines()[-1])
        search(page, f"{last['file_name']} {last['text']}")
        expect(page.locator(".name", has_text=last["file_name"]).first).to_be_visible()
