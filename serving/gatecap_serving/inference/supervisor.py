"""Which engine serves, and whether it can."""

import asyncio
import logging
import time
from contextlib import suppress

from gatecap import Caption, ImageError, OptionError, Options
from gatecap_serving.failures import SHUTTING_DOWN, NotReadyError, WrongBundleError
from gatecap_serving.inference.engine import Engine
from gatecap_serving.ops import logs, metrics

_PROBE_INTERVAL, _RETRY_INTERVAL = 1.0, 0.2
# The encoder is too costly for every probe.
_ENCODER_PROBE_INTERVAL = 30.0
# Triton replaces its models one by one. Requests wait this long for it to agree with a bundle.
_CHANGEOVER_TIMEOUT = 30.0


class Supervisor:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.problem: str | None = "the model has not been tried yet"
        self._next: Engine | None = None
        self._why_not_next = ""
        self._suspect = False
        self._encoder_probed = 0.0
        self._changeover_deadline = 0.0
        self._settled = asyncio.Event()
        self._retiring: dict[asyncio.Task[None], Engine] = {}
        metrics.MODEL.info({"id": engine.manifest.model_id})

    def check(self) -> None:
        """Raise unless a request that came now could expect a caption."""
        if self.problem and time.monotonic() >= self._changeover_deadline:
            raise NotReadyError(self.problem)

    async def caption(self, image: bytes, options: Options) -> Caption:
        while True:
            while self.problem:
                self.check()
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._changeover_deadline - time.monotonic()):
                        await self._settled.wait()
            engine = self.engine
            try:
                return await engine.caption(image, options)
            except WrongBundleError as error:
                if engine is self.engine:
                    self._report(error)
            except Exception as error:
                # The probe decides, so that one request cannot stop the rest.
                self._suspect |= not isinstance(error, ImageError | OptionError)
                raise

    def offer(self, engine: Engine) -> None:
        """Change to `engine` as soon as it passes a probe."""
        logs.event("new bundle found", model=engine.manifest.model_id)
        if self._next:
            self._retire(self._next)
        self._next = engine

    async def watch(self) -> None:
        probed = time.monotonic()
        while True:
            await asyncio.sleep(_RETRY_INTERVAL)
            if self._suspect or self.problem or time.monotonic() - probed > _PROBE_INTERVAL:
                await self.probe()
                probed = time.monotonic()

    async def probe(self) -> None:
        if self._next and await self._change_to(self._next):
            return
        due = time.monotonic() - self._encoder_probed > _ENCODER_PROBE_INTERVAL
        if with_encoder := due or self._suspect or self.problem is not None:
            self._suspect, self._encoder_probed = False, time.monotonic()
        self._report(await _probe(self.engine, with_encoder))

    async def close(self) -> None:
        for engine in filter(None, (self.engine, self._next)):
            self._retire(engine)
        self._abandon(SHUTTING_DOWN)
        await asyncio.gather(*self._retiring)

    async def _change_to(self, candidate: Engine) -> bool:
        error = await _probe(candidate, with_encoder=True)
        if error and str(error) != self._why_not_next:
            self._why_not_next = str(error)
            logs.event("new bundle is waiting", reason=self._why_not_next)
        if error or candidate is not self._next:
            return False
        self._retire(self.engine)
        self.engine, self._next = candidate, None
        metrics.RELOADS.labels("loaded").inc()
        metrics.MODEL.info({"id": candidate.manifest.model_id})
        logs.event("new bundle loaded", model=candidate.manifest.model_id)
        self._report(None)
        return True

    def _report(self, error: NotReadyError | None) -> None:
        if isinstance(error, WrongBundleError):
            if self.problem is None:
                self._changeover_deadline = time.monotonic() + _CHANGEOVER_TIMEOUT
                self._settled.clear()
        else:
            self._changeover_deadline = 0.0
            self._settled.set()
            if error is not None:
                self._abandon(str(error))
        problem = None if error is None else str(error)
        if problem is None and self.problem is not None:
            logs.event("ready", model=self.engine.manifest.model_id)
        elif problem != self.problem:
            logs.event("not ready", logging.WARNING, reason=problem)
        self.problem = problem

    def _abandon(self, reason: str) -> None:
        """Calls to Triton have no deadline to speak of, so the wait for them must end here."""
        for engine in (self.engine, *self._retiring.values()):
            engine.stages.abandon(reason)

    def _retire(self, engine: Engine) -> None:
        task = asyncio.create_task(engine.close())
        self._retiring[task] = engine
        task.add_done_callback(self._retiring.pop)


async def _probe(engine: Engine, with_encoder: bool) -> NotReadyError | None:
    try:
        await engine.probe(with_encoder)
    except NotReadyError as error:
        return error
    except Exception as error:
        return NotReadyError(f"the model cannot run: {error}")
    return None
