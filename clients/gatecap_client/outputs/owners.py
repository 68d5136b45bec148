"""Whose row or sidecar each one is, when photos, rows and sidecars may all have been renamed."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

Owner = int | str  # an entry's id, or the name of a photo that has no entry yet


class Claim(NamedTuple):
    """The photos that a row or sidecar may belong to, in groups from the likeliest down."""

    tiers: Sequence[Sequence[Owner]]
    is_proven: bool = False  # whether what it holds was seen with each of the first group


def weigh(near: Sequence[Owner], far: Sequence[Owner], has_text: Callable[[Owner], bool]) -> Claim:
    """`near` are the photo that it was last seen with and the one that has its name now."""
    if proven := list(filter(has_text, near)):
        return Claim([proven], True)
    if proven := list(filter(has_text, far)):
        return Claim([proven, near], True)
    return Claim([near, *([owner] for owner in far)])


def assign(claims: Sequence[Claim]) -> list[Owner | None]:
    """Each claim's owner, or None if the evidence does not settle it.

    A photo that is spoken for drops out of the other claims. So one sure row settles a whole run
    of renumbered ones, even if every one of them was edited.
    """
    everyone = [set(chain(*claim.tiers)) for claim in claims]
    rivals: dict[Owner, list[int]] = defaultdict(list)
    for index, candidates in enumerate(everyone):
        for candidate in candidates:
            rivals[candidate].append(index)
    owners: list[Owner | None] = [None] * len(claims)

    def free(index: int) -> list[Owner]:
        tiers = ([owner for owner in tier if owner in rivals] for tier in claims[index].tiers)
        return next(filter(None, tiers), [])

    def doubt(index: int) -> tuple[bool, bool]:
        return len(everyone[index]) > 1, not claims[index].is_proven

    queue = deque(sorted(range(len(claims)), key=doubt))
    seen = set()
    while queue:
        seen.add(index := queue.popleft())
        if owners[index] is None and len(left := free(index)) == 1:
            owners[index] = left[0]
            queue.extendleft(rival for rival in rivals.pop(left[0]) if rival in seen)
    for index, (tiers, is_proven) in enumerate(claims):
        # Photos with the same text can take either's, and a photo can have a second row.
        likeliest = next(filter(None, tiers), [])
        if owners[index] is None and (is_proven or len(likeliest) == 1):
            owners[index] = owner = (free(index) or likeliest)[0]
            rivals.pop(owner, None)
    return owners
