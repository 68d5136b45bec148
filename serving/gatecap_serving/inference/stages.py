"""Blocking work in stages, each with its own threads and a queue that they take batches from.

A job goes from one stage to the next without the event loop, which is woken once for a batch.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, Protocol

from gatecap_serving.failures import NotReadyError

_GATHER_TIMEOUT = 0.5
_CLOSING_TIMEOUT = 5.0

_Batch = dict[asyncio.Future[Any], Any]  # each job's input, under the future of its result


class Capacity(Protocol):
    """Read afresh for each call. `calls_at_once` may fall, but not rise."""

    calls_at_once: int
    max_photos: int  # in one call


@dataclass
class FixedCapacity:
    calls_at_once: int
    max_photos: int = 1


class Next(NamedTuple):
    """What a stage's work gives for a job that is not finished."""

    stage: str
    job: object


class Stage:
    """`work` gives a result or a `Next` for each job of a batch.

    Jobs wait for company only while the stages in `expects` hold more, so a lone one never does.
    """

    def __init__(
        self,
        work: Callable[[list[Any]], Sequence[object]],
        capacity: Capacity,
        expects: Sequence[str] = (),
    ) -> None:
        self.work, self.capacity, self.expects = work, capacity, expects
        self.waiting: _Batch = {}  # in order of arrival
        self.deadline = 0.0  # for the first of those
        self.calls = self.running = 0  # under way, and the jobs in them


class Stages:
    """A job whose caller is cancelled leaves its queue at once.

    A call that has begun runs to its end, since a cancelled one can crash Triton.
    """

    def __init__(self, **stages: Stage) -> None:
        self._stages, self._lock = stages, threading.Lock()
        self._changed = {stage: threading.Condition(self._lock) for stage in stages.values()}
        self._results: set[asyncio.Future[Any]] = set()
        self._threads = [
            threading.Thread(target=self._serve, args=[stage], name=name, daemon=True)
            for name, stage in stages.items()
            for _ in range(stage.capacity.calls_at_once)
        ]
        for thread in self._threads:
            thread.start()

    async def run(self, stage: str, job: object) -> Any:
        self._results.add(result := asyncio.get_running_loop().create_future())
        with self._lock:
            self._put(self._stages[stage], result, job)
        try:
            return await result
        finally:
            self._results.remove(result)
            if result.cancelled():
                self._withdraw(result)
            del result  # or an error and this frame would keep each other, and the image, alive

    def abandon(self, reason: str) -> None:
        """Fail every job that is under way."""
        for result in self._results:
            _settle({result: NotReadyError(reason)})
            self._withdraw(result)

    async def close(self) -> None:
        """Finish the jobs under way, and end the threads."""
        while self._results:
            await asyncio.wait(self._results)
            await asyncio.sleep(0)
        with self._lock:
            self._stages = {}
            while self._changed:
                self._changed.popitem()[1].notify_all()
        deadline = time.monotonic() + _CLOSING_TIMEOUT
        for thread in self._threads:
            await asyncio.to_thread(thread.join, deadline - time.monotonic())

    def _serve(self, stage: Stage) -> None:
        while batch := self._take(stage):
            self._call(stage, batch)

    def _take(self, stage: Stage) -> _Batch:
        """Wait for a batch. It is empty once the stages are closed."""
        with self._lock:
            while self._stages and not self._is_due(stage):
                is_gathering = stage.waiting and stage.calls < stage.capacity.calls_at_once
                left = stage.deadline - time.monotonic()
                self._changed[stage].wait(left if is_gathering else None)
            batch = dict(islice(stage.waiting.items(), stage.capacity.max_photos))
            for result in batch:
                del stage.waiting[result]
            stage.calls, stage.running = stage.calls + 1, stage.running + len(batch)
            if stage.waiting:
                self._changed[stage].notify()
            return batch

    def _call(self, stage: Stage, batch: _Batch) -> None:
        try:
            batch.update(zip(list(batch), stage.work(list(batch.values())), strict=True))
        except Exception as error:
            batch.update(dict.fromkeys(batch, error))
        self._pass_on(stage, batch)
        batch.clear()  # or an error and its future would keep each other alive, through this frame

    def _pass_on(self, stage: Stage, outcomes: _Batch) -> None:
        finished: _Batch = {}
        with self._lock:
            stage.calls, stage.running = stage.calls - 1, stage.running - len(outcomes)
            for result, outcome in outcomes.items():
                if not isinstance(outcome, Next):
                    finished[result] = outcome
                elif not result.done():
                    self._put(self._stages[outcome.stage], result, outcome.job)
            self._wake(stage)
        if finished:
            with suppress(RuntimeError):  # a stalled call has outlasted the loop
                next(iter(finished)).get_loop().call_soon_threadsafe(_settle, finished)

    def _put(self, stage: Stage, result: asyncio.Future[Any], job: object) -> None:
        stage.waiting[result] = job
        if is_first := len(stage.waiting) == 1:
            stage.deadline = time.monotonic() + _GATHER_TIMEOUT
        if is_first or self._is_due(stage):
            self._changed[stage].notify()

    def _withdraw(self, result: asyncio.Future[Any]) -> None:
        with self._lock:
            for stage in self._stages.values():
                stage.waiting.pop(result, None)
            self._wake()

    def _wake(self, but: Stage | None = None) -> None:
        for stage, changed in self._changed.items():
            if stage is not but and self._is_due(stage):
                changed.notify()

    def _is_due(self, stage: Stage) -> bool:
        if not stage.waiting or stage.calls >= stage.capacity.calls_at_once:
            return False
        expected = sum(
            len(x.waiting) + x.running for x in map(self._stages.__getitem__, stage.expects)
        )
        enough = min(expected, stage.capacity.max_photos)
        return len(stage.waiting) >= enough or time.monotonic() >= stage.deadline


def _settle(outcomes: _Batch) -> None:
    for result, outcome in outcomes.items():
        if not result.done():
            (result.set_exception if isinstance(outcome, Exception) else result.set_result)(outcome)
