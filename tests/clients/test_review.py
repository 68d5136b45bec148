"""The routes of `gatecap review`, in this process."""

import csv
import json
import math
from contextlib import contextmanager
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from gatecap_client.commands import review as command
from gatecap_client.outputs.jobs import Job
from gatecap_client.review import session as session_module
from gatecap_client.review.alternatives import Alternatives
from gatecap_client.review.app import make_app
from gatecap_client.review.session import Session
from support.outputs import FLAGS, METADATA, captions, edit

NAMES = ["a.jpg", "b.jpg", "trip/c.jpg", "trip/d.jpg"]
MARKUP = "<img src=x onerror=alert(1)> Zoë"


class Reviewer(TestClient):
    def items(self):
        """By name, doubtful first."""
        photos = self.post("photos", json=self.post("order").json()).json()["photos"]
        return {photo["name"]: photo for photo in photos}

    def submit(self, item, review):
        """Gives the reason, if it is refused."""
        change = {"id": item["id"], "name": item["name"], "seen": item["review"], "review": review}
        reply = self.post("changes", json=[change | {"models": models_text(item)}])
        return reply.raise_for_status().json()["refused"].get(str(item["id"]))

    def decide(self, name, text=None, keywords=None):
        item = self.items()[name]
        state = "accepted" if text is None else "corrected" if text else "rejected"
        text = models_text(item) if text is None else text
        review = {"state": state, "text": text, "source": "page", "keywords": keywords}
        assert self.submit(item, review) is None

    def states(self):
        return {name: x["review"] and x["review"]["state"] for name, x in self.items().items()}


def models_text(item):
    return item["record"]["sentence"] or item["record"]["text"]


@pytest.fixture
def review(caption, add_photos, monkeypatch):
    """Runs a job, and gives a way to open its review."""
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
        before, unreviewed = captions(kind), page.items()
        page.decide("a.jpg")
        page.decide("b.jpg", MARKUP)
        page.decide("trip/c.jpg", "")
        assert page.states() == dict(
            zip(NAMES, ["accepted", "corrected", "rejected", None], strict=True)
        )
        after = {name: before[name] for name in ("a.jpg", "trip/d.jpg")} | {"b.jpg": MARKUP}
        assert written() == after
        assert "1 done, 3 skipped" in caption("photos", *FLAGS[kind], "--restart").stderr
        assert written() == after
    with review(kind) as page:
        assert page.get("reviewed.txt").text == f"{before['a.jpg']}\n{MARKUP}\n"
        for name, item in page.items().items():
            assert page.submit(item, unreviewed[name]["review"]) is None
        assert written() == before


@pytest.mark.parametrize("kind", ["out.csv", "out.jsonl", "xmp", "sidecar"])
def test_the_page_reviews_the_form_that_the_output_holds(review, caption, spelt_bundle, kind):
    caption("photos", *FLAGS[kind], model=spelt_bundle)
    before, field = captions(kind), "text" if kind == "sidecar" else "sentence"
    with review(kind, spelt_bundle) as page:
        item = page.items()["a.jpg"]
        assert (text := models_text(item)) == item["record"][field]
        others = page.post(f"alternatives/{item['id']}").json()["alternatives"]
        assert {x["text"].endswith(".") for x in ({"text": text}, *others)} == {field == "sentence"}
        page.decide("a.jpg")
        page.decide("b.jpg", "My cat!")
        assert page.items()["a.jpg"]["review"]["text"] == text
    assert captions(kind) == captions(kind) | {"a.jpg": before["a.jpg"], "b.jpg": "My cat!"}
    if kind.startswith("out"):
        assert list(captions(kind, "sentence").values())[:2] == [text, "My cat!"]


@pytest.mark.parametrize("kind", ["out.csv", "out.jsonl", "xmp"])
def test_edited_keywords_reach_the_output(review, kind):
    with review(kind) as page:
        labels = [x["label"] for x in page.items()["a.jpg"]["record"]["objects"]]
        page.decide("a.jpg", "mine", keywords=["Zoë", "harbour"])
    written = Path("photos/a.xmp" if kind == "xmp" else kind).read_text()
    (own,) = [written] if kind == "xmp" else [x for x in written.splitlines() if "a.jpg" in x]
    assert "Zoë" in own and "harbour" in own
    assert labels and not any(label in own for label in labels)


def test_a_keyword_that_a_photo_manager_deleted_stays_deleted(review):
    sidecar = Path("photos/a.xmp")
    with review("xmp") as page:
        page.decide("a.jpg", "mine", keywords=["Zoë", "harbour"])
        sidecar.write_text(sidecar.read_text().replace("<rdf:li>harbour</rdf:li>", ""))
        item = page.items()["a.jpg"]
        assert page.submit(item, item["review"] | {"text": "later"}) is None
    assert "Zoë" in sidecar.read_text() and "harbour" not in sidecar.read_text()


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
        mine = {"state": "corrected", "text": "mine", "source": "page"}
        assert "changed elsewhere" in page.submit(item, mine)
        item = page.items()["a.jpg"]
        assert [page.submit(item, mine), page.submit(item, mine)] == [
            None,
            None,
        ]  # as after a time-out
        assert "left the job" in page.submit(item | {"name": "b.jpg"}, None)
        item = page.items()["a.jpg"]
        edit("sidecar", "a.jpg", "later")
        assert "changed elsewhere" in page.submit(item, None)
        assert captions("sidecar")["a.jpg"] == "later"
        assert "meanwhile" in [x["text"] for x in page.items()["a.jpg"]["alternatives"]]


def test_doubtful_first(review):
    with review("out.jsonl") as page:
        page.decide(list(page.items())[1], "mine")
        records = [x["record"] for x in page.items().values()]

    def sureness(record):
        chances = [word["probability"] for word in record["words"]]
        mean = math.prod(chances) ** (1 / len(chances))
        return not record["warnings"], mean * record["familiarity"]

    assert len(records) == len(NAMES)
    assert records == sorted(records, key=sureness)


def test_a_replaced_word_changes_nothing_else_in_its_record(review, caption, spelt_bundle):
    caption("photos", "-o", "out.jsonl", model=spelt_bundle)
    before = json.loads(Path("out.jsonl").read_text().splitlines()[0])
    with review("out.jsonl", spelt_bundle) as page:
        text = f"Zebra {before['sentence'].partition(' ')[2]}"
        page.submit(page.items()["a.jpg"], {"state": "kept", "text": text, "source": "page"})
    zebra = {"word": "zebra", "gate": 0, "probability": 1, "is_object": False}
    assert json.loads(Path("out.jsonl").read_text().splitlines()[0]) == before | {
        "text": f"zebra {before['text'].partition(' ')[2]}",
        "sentence": text,
        "words": [zebra | {"confidence": None, "box": None}, *before["words"][1:]],
        "review_state": "kept",
    }


def test_alternatives_need_a_model_and_nothing_else_does(review):
    with review("out.csv") as page:
        item = page.items()["a.jpg"]
        found = page.post(f"alternatives/{item['id']}").json()["alternatives"]
        assert len({models_text(item), *(x["text"] for x in found)}) == len(found) + 1 > 1
    with review("out.csv", model=Path("gone")) as page:
        assert "not a model" in page.post(f"alternatives/{item['id']}").json()["error"]
        page.decide("a.jpg")


def test_other_sites_and_users_are_refused(review):
    with review("out.csv") as page:
        page.decide("a.jpg", "mine")
        for path, headers in [
            ("order", {"Origin": "http://127.0.0.1:2"}),
            ("order", {"Origin": "null"}),
            ("order", {"Host": "rebound.example:1"}),
            ("http://127.0.0.1:1/kez/order", {}),
            ("http://127.0.0.1:1/é/order", {}),
        ]:
            assert page.post(path, headers=headers).status_code == 403
        assert captions("out.csv")["a.jpg"] == "mine"
        sent = page.get("").headers
        assert "frame-ancestors 'none'" in sent["Content-Security-Policy"]
        assert sent["Cross-Origin-Resource-Policy"] == sent["Referrer-Policy"] == "same-origin"


def test_a_running_job_is_waited_for(review):
    with review("out.csv") as page, Job.find(Path("out.csv")).open():
        assert "A job is writing" in page.post("order").json()["error"]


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
