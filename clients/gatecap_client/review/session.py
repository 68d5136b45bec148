"""The page's hold on a job. It has the lock only while it works, so a job can run in between."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Self

from gatecap import SetupError
from gatecap_client.job.runner import clear_write_errors
from gatecap_client.outputs.jobs import Job
from gatecap_client.outputs.stored import StoredOutput

# A reply waits this long for the output, if it was written as quickly the last time.
_QUICK_SECONDS = 0.5
_RETRY_SECONDS = 5


class Session:
    """A change is committed to the state at once. A thread then writes it to the output."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.problem: str | None = None  # why the output is behind
        self._lock, self._stack = threading.Lock(), ExitStack()
        self._output: StoredOutput | None = None
        self._users = 0
        self._progress = threading.Condition()
        self._wanted, self._written = 1, 0
        self._took = 0.0
        self._closing = threading.Event()
        self._writer = threading.Thread(target=self._keep_writing, daemon=True)

    def __enter__(self) -> Self:
        self._writer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        with self._progress:
            self._progress.notify_all()
        self._writer.join()

    @property
    def is_behind(self) -> bool:
        return self._written < self._wanted

    @contextmanager
    def output(self) -> Iterator[StoredOutput]:
        """The job's output, open for one transaction."""
        with self._lock, clear_write_errors(str(self.job)):
            output = self._output = self._output or self._stack.enter_context(self.job.open())
            self._users += 1
            try:
                with output.state.database:
                    yield output
            finally:
                self._users -= 1
                if not self._users:
                    self._output = None
                    self._stack.close()

    def write_soon(self) -> None:
        with self._progress:
            wanted = self._wanted = self._wanted + 1
            self._progress.notify_all()
            if self._took < _QUICK_SECONDS and not self.problem:
                self._progress.wait_for(lambda: self._written >= wanted, _QUICK_SECONDS)

    def _keep_writing(self) -> None:
        while True:
            with self._progress:
                self._progress.wait_for(lambda: self.is_behind or self._closing.is_set())
            is_last = self._closing.is_set()
            if self.is_behind:
                self._write()
            if is_last:
                return
            # A large file is written whole, so the writer rests as long as it worked.
            rest = self._took if self._took > _QUICK_SECONDS else 0
            self._closing.wait(_RETRY_SECONDS if self.problem else rest)

    def _write(self) -> None:
        wanted, started = self._wanted, time.monotonic()
        try:
            with self.output() as output:
                output.flush(self._paused)
        except SetupError as error:
            self.problem = str(error)
            return
        with self._progress:
            self.problem, self._written, self._took = None, wanted, time.monotonic() - started
            self._progress.notify_all()

    @contextmanager
    def _paused(self) -> Iterator[None]:
        self._lock.release()
        try:
            time.sleep(0.001)  # A lock is not fair, so a waiting request needs a moment to take it.
            yield
        finally:
            self._lock.acquire()
