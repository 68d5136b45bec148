"""`gatecap review`: its routes in this process, and its page in real Chromium."""

import csv
import math
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect, sync_playwright
from typer.testing import CliRunner

from gatecap_client.commands import review as command
from gatecap_client.outputs import file
from gatecap_client.outputs.jobs import Job
from gatecap_client.review import captions as captions_module
from gatecap_client.review import session as session_module
from gatecap_client.review.alternatives import Alternatives
from gatecap_client.review.app import make_app
from gatecap_client.review.session import Session
from support.commands import GATECAP
from support.outputs import FLAGS, METADATA, captions, edit

NAMES = ["a.jpg", "b.jpg", "trip/c.jpg", "trip/d.jpg"]
MARKUP = "<img src=x onerror=alert(1)> Zoë"


class Reviewer(TestClient):
    def items(self, status="all", **query):
        reply = self.get("captions", params={"status": status, **query})
        return {item["name"]: item for item in reply.json()["items"]}

    def decide(self, name, text=None):
        item = self.items()[name]
        body = {"text": item["text"] if text is None else text, "seen": item["text"]}
        return self.post(f"captions/{item['id']}", json=body).raise_for_status().json()


@pytest.fixture
def review(caption, add_photos, monkeypatch):
    """Runs a job, and gives a way to open its review."""
    monkeypatch.setattr(file, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(session_module, "_QUICK_SECONDS", 60)
    add_photos(*NAMES)

    @contextmanager
    def opened(kind, model=None):
        output = Path({"metadata": METADATA, "sidecar": "photos", "xmp": "photos"}.get(kind, kind))
        if not list(Path().rglob("state.sqlite")):
            caption("photos", *FLAGS.get(kind, ("-o", kind)))
        with (job := Job.find(output)).open() as stored:
            alternatives = Alternatives(model, stored.settings)
        with Session(job) as session:
            session.write_soon()
            app = make_app(session, alternatives, "key")
            yield Reviewer(app, base_url="http://127.0.0.1:1/key/")

    return opened


@pytest.mark.parametrize("kind", FLAGS)
def test_decisions_reach_the_output_and_can_be_undone_after_a_restart(review, caption, kind):
    def written():
        return {name: text for name, text in captions(kind).items() if text}

    with review(kind) as page:
        edit(kind, "b.jpg", "from the file")
        before = captions(kind)
        page.decide("a.jpg")
        page.decide("b.jpg", MARKUP)
        reply = page.decide("trip/c.jpg", "")
        assert reply["counts"] == {"accepted": 1, "corrected": 1, "rejected": 1, "open": 1}
        after = {name: before[name] for name in ("a.jpg", "trip/d.jpg")} | {"b.jpg": MARKUP}
        assert written() == after
        assert "1 done, 3 skipped" in caption("photos", *FLAGS[kind], "--restart").stderr
        assert written() == after
    with review(kind) as page:
        assert page.get("reviewed.txt").text == f"{before['a.jpg']}\n{MARKUP}\n"
        assert [page.post("undo").json()["count"] for _ in range(4)] == [1, 1, 1, 0]
        assert written() == before


@pytest.mark.parametrize("kind", ["out.csv", "out.jsonl", "xmp", "sidecar"])
def test_the_page_reviews_the_form_that_the_output_holds(review, caption, spelt_bundle, kind):
    caption("photos", *FLAGS[kind], model=spelt_bundle)
    before, field = captions(kind), "text" if kind == "sidecar" else "sentence"
    with review(kind, spelt_bundle) as page:
        item = page.items()["a.jpg"]
        assert item["is_models"] and item["text"] == item["record"][field]
        others = page.post(f"alternatives/{item['id']}").json()["alternatives"]
        assert {x["text"].endswith(".") for x in (item, *others)} == {field == "sentence"}
        page.decide("a.jpg")
        assert page.decide("b.jpg", "My cat!")["counts"] == {
            "accepted": 1,
            "corrected": 1,
            "open": 2,
        }
        assert page.items()["a.jpg"]["record"] == item["record"] | {"warnings": []}
    assert captions(kind) == captions(kind) | {"a.jpg": before["a.jpg"], "b.jpg": "My cat!"}
    if kind.startswith("out"):
        assert list(captions(kind, "sentence").values())[:2] == [item["text"], "My cat!"]


@pytest.mark.parametrize(
    ("text", "find", "after"),
    [
        ("两只小狗在玩", "小狗", "两只X在玩"),
        ("คนขี่ม้ามา", "มา", "คนขี่ม้าX"),
        ("ขี่ขี", "ขี", "ขี่X"),
        ("İki at", "iki", "X at"),
    ],
)
def test_words_are_found_and_replaced_in_any_script(review, text, find, after):
    with review("out.csv") as page:
        page.decide("a.jpg", text)
        assert list(page.items(search=find)) == ["a.jpg"]
        (change,) = page.post("preview", json={"find": find, "replacement": "X"}).json()["changes"]
    assert change["after"] == after


def test_a_gallery_can_be_reviewed(review):
    with review("out.html") as page:
        page.decide("a.jpg", "zebra")
    assert "zebra" in Path("out.html").read_text()


def test_an_old_copy_of_the_file_does_not_undo_a_review(review, caption, caplog):
    with review("out.csv") as page:
        opened = Path("out.csv").read_bytes()
        page.decide("a.jpg", "mine")
        page.decide("b.jpg")
    Path("out.csv").write_bytes(opened)
    edit("out.csv", "trip/c.jpg", "also mine")
    caption("photos", "-o", "out.csv")
    assert "a.jpg: an older caption was saved over its review" in caplog.text
    with Path("out.csv").open(encoding="utf-8-sig") as table:
        a, b, c, _ = csv.DictReader(table)
    assert (a["text"], b["review_state"], c["text"]) == ("mine", "accepted", "also mine")
    caption("photos", "-o", "out.csv", "--overwrite")
    assert captions("out.csv")["a.jpg"] == "mine"


def test_a_change_that_was_not_seen_is_not_replaced(review):
    with review("sidecar") as page:
        item = page.items()["a.jpg"]
        edit("sidecar", "a.jpg", "meanwhile")
        reply = page.post(f"captions/{item['id']}", json={"text": "mine", "seen": item["text"]})
        assert reply.status_code == 409
        page.decide("a.jpg", "mine")
        edit("sidecar", "a.jpg", "later")
        assert page.post("undo").json()["count"] == 0
        assert captions("sidecar")["a.jpg"] == "later"
        assert "meanwhile" in [x["text"] for x in page.items()["a.jpg"]["earlier"]]


def test_doubtful_first_a_page_at_a_time(review, caption, monkeypatch):
    monkeypatch.setattr(captions_module, "PAGE_SIZE", 3)
    with review("out.jsonl") as page:
        first = list(page.items("open").values())
        page.decide(first[-1]["name"])
        records = [
            x["record"] for x in (*first, *page.items("open", after=first[-1]["id"]).values())
        ]

    def sureness(record):
        chances = [word["probability"] for word in record["words"]]
        return not record["warnings"], math.prod(chances) ** (1 / len(chances)) * record[
            "familiarity"
        ]

    assert len(records) == len(NAMES)
    assert records == sorted(records, key=sureness)


def test_find_and_replace_take_whole_words(review):
    texts = ["Man with a woman", "a woman's T-shirt, 100%", "two mans", "一只猫在睡觉"]
    with review("out.jsonl") as page:
        for name, text in zip(NAMES, texts, strict=True):
            page.decide(name, text)
        for search, found in [
            ("man", [0, 2]),
            ("WOMAN man", [0]),
            ("t-shirt", [1]),
            ("猫", [3]),
            ("TRIP/c", [2]),
            ("%", []),
        ]:
            assert sorted(page.items(search=search)) == [NAMES[index] for index in found]
        asked = {"find": "man", "replacement": r"person \1"}
        (change,) = page.post("preview", json=asked).json()["changes"]
        assert change["after"] == r"Person \1 with a woman"
        assert page.post("replace", json=asked | {"seen_count": 2}).status_code == 409
        page.post("replace", json={"find": "woman", "replacement": "girl", "seen_count": 2})
        assert list(captions("out.jsonl").values())[:2] == [
            "Man with a girl",
            "a girl's T-shirt, 100%",
        ]
        assert page.post("undo").json()["count"] == 2
        assert list(captions("out.jsonl").values()) == texts


def test_replacing_a_word_does_not_accept_the_caption(review):
    with review("out.csv") as page:
        word = captions("out.csv")["a.jpg"].split()[0]
        asked = {"find": word, "replacement": "zebra"}
        count = page.post("preview", json=asked).json()["count"]
        assert page.post("replace", json=asked | {"seen_count": count}).json()["counts"] == {
            "open": 4
        }
        assert captions("out.csv")["a.jpg"].startswith("zebra")


def test_alternatives_need_a_model_and_nothing_else_does(review):
    with review("out.csv") as page:
        item = page.items()["a.jpg"]
        found = page.post(f"alternatives/{item['id']}").json()["alternatives"]
        assert len({item["text"], *(x["text"] for x in found)}) == len(found) + 1 > 1
    with review("out.csv", model=Path("gone")) as page:
        assert "not a model" in page.post(f"alternatives/{item['id']}").json()["error"]
        assert page.decide("a.jpg")["counts"]["accepted"] == 1


def test_other_sites_and_users_are_refused(review):
    with review("out.csv") as page:
        page.decide("a.jpg", "mine")
        for path, headers in [
            ("undo", {"Origin": "http://127.0.0.1:2"}),
            ("undo", {"Origin": "null"}),
            ("undo", {"Host": "rebound.example:1"}),
            ("http://127.0.0.1:1/kez/undo", {}),
            ("http://127.0.0.1:1/é/undo", {}),
        ]:
            assert page.post(path, headers=headers).status_code == 403
        assert captions("out.csv")["a.jpg"] == "mine"
        assert "frame-ancestors 'none'" in page.get("").headers["Content-Security-Policy"]


def test_a_running_job_is_waited_for(review):
    with review("out.csv") as page, Job.find(Path("out.csv")).open():
        assert "A job is writing" in page.get("captions").json()["error"]


def test_the_command_names_what_it_needs(review, caption):
    def run(*arguments):
        done = CliRunner().invoke(command.app, arguments)
        return str(done.exception or done.stdout)

    assert "holds no job" in run("photos")
    with review("xmp") as page:
        page.decide("b.jpg", "Zoë")
    assert run("photos", "--sentences") == "Zoë\n"
    caption("photos", "-f", "sidecar")
    assert "several jobs" in run("photos")
    assert run("photos/trip/c.xmp", "--sentences") == "Zoë\n"
    Path("mine.csv").write_text("file_name,text\n")
    assert "--from" in run("mine.csv")


def test_the_page_in_chromium(caption, add_photos, program):
    add_photos(*NAMES, f"{MARKUP}.jpg")
    caption("photos", "-o", "out.csv")
    before, problems = captions("out.csv"), []
    with ExitStack() as stack:
        server = stack.enter_context(
            subprocess.Popen([GATECAP, "review", "out.csv"], stdout=subprocess.PIPE, text=True)
        )
        stack.callback(server.kill)
        browser = stack.enter_context(sync_playwright()).chromium.launch(
            executable_path=program("chromium"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )
        page = browser.new_page()
        page.set_default_timeout(120_000)
        expect.set_options(timeout=120_000)
        page.on("pageerror", problems.append)
        page.on(
            "console", lambda line: "Security Policy" in line.text and problems.append(line.text)
        )
        page.goto(server.stdout.readline())
        expect(page.locator("#photo")).to_be_visible()
        order = page.locator("#queue small").all_text_contents()
        assert sorted(order) == sorted(before)

        page.keyboard.type(f"ae{MARKUP}\nrr")
        page.keyboard.press("u")
        expect(page.locator("#name")).to_have_text(order[3])
        page.keyboard.press("s")
        picked = page.locator("#alternatives span").first.text_content()
        page.keyboard.type("1z")
        expect(page.locator("#zoom img")).to_be_visible()
        page.keyboard.press("Escape")
        expect(page.locator("#saved")).to_have_text("Saved")
        changes = {order[1]: before[order[1]] + MARKUP, order[2]: "", order[3]: picked}
        assert captions("out.csv") == before | changes

        page.set_viewport_size({"width": 360, "height": 700})
        page.emulate_media(color_scheme="dark")
        page.get_by_role("button", name="Replace…").click()
        page.get_by_label("Find", exact=True).fill("zoë")
        page.get_by_label("Replace with").fill("Zoe")
        expect(page.locator("#apply")).to_be_disabled()
        page.get_by_role("button", name="Preview").click()
        page.get_by_role("button", name="Replace in 1 caption").click()
        expect(page.locator("#replace")).to_be_hidden()
        page.get_by_label("Show").select_option("corrected")
        page.get_by_label("Find whole words").fill("zoe")
        expect(page.locator("#found")).to_contain_text("1 photo,")
        expect(page.locator("#caption")).to_contain_text("onerror=alert(1)> Zoe")
        for name in ("#photo", "#caption", "#previous", "#accept", "#next"):
            expect(page.locator(name)).to_be_in_viewport(ratio=0.99)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        shades = "x => ['backgroundColor', 'color'].map(k => +getComputedStyle(x)[k].match(/\\d+/))"
        background, ink = page.locator("body").evaluate(shades)
        assert background < 50 < 200 < ink

        server.send_signal(signal.SIGTERM)
        assert server.wait() == 0
        page.keyboard.press("Enter")
        page.keyboard.type("e!\n")
        expect(page.locator("#error")).to_contain_text("Not saved")
        expect(page.locator("#alternatives")).to_contain_text("Zoe!")
    assert captions("out.csv")[order[1]].endswith("Zoe")
    assert problems == []
