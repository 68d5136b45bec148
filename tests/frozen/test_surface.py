"""Programs written against commit df0b56e keep working: the surface may grow, and no more."""

import pytest

from support.gateway import running_gateway
from support.surface import breaks, describe, surface

# A local job now takes larger files by default. Every file that it took before is still in range.
RAISED = {"gatecap caption --max-bytes = 67108864", "gatecap caption --max-pixels = 256000000"}


def test_exports_flags_routes_and_the_proto_are_still_there(originals, toy_bundle):
    before = set((originals / "surface.txt").read_text().splitlines()) - RAISED
    with running_gateway(toy_bundle, "--precision", "fp32") as gateway:
        assert breaks(before, surface(gateway)) == []


@pytest.mark.parametrize(
    ("changed", "is_broken"),
    [
        (lambda image, size=1, extra=None, *, fast=False, more=0: None, False),
        (lambda image=None, size=1, fast=False: None, False),
        (lambda image, size=1: None, True),
        (lambda photo, size=1, *, fast=False: None, True),
        (lambda image, extra=None, size=1, *, fast=False: None, True),
        (lambda image, size=2, *, fast=False: None, True),
        (lambda image, size=1, *, fast=False, needed: None, True),
    ],
    ids=["added", "loosened", "removed", "renamed", "moved", "other default", "newly needed"],
)
def test_additions_pass_and_changes_fail(changed, is_broken):
    before = set(describe("f", lambda image, size=1, *, fast=False: None))
    assert bool(breaks(before, set(describe("f", changed)))) == is_broken
