"""Loading the bundle, at the start and whenever its folder holds a new one."""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path

from gatecap import SetupError
from gatecap.bundle.folder import DEFAULT_BUNDLE, MANIFEST, Bundle
from gatecap.bundle.manifest import Manifest
from gatecap_serving.inference.backends import ServedBackend, open_backend
from gatecap_serving.inference.engine import Engine
from gatecap_serving.ops import logs, metrics
from gatecap_serving.settings import Settings

_POLL_INTERVAL = 1.0


class BundleWatcher:
    """Opens a bundle outside the event loop, and hands it over inside."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._folder = settings.model or DEFAULT_BUNDLE
        self._tried = self._fingerprint()
        self._manifest: Manifest | None = None
        self._backend: ServedBackend | None = None

    def open(self) -> None:
        """Open the bundle unless it is the last one again. A download can make this take long."""
        bundle = Bundle.open(self._settings.model)
        if bundle.manifest != self._manifest:
            self._backend = open_backend(bundle, self._settings)
            self._manifest = bundle.manifest

    def take_engine(self) -> Engine:
        assert self._manifest and self._backend, "nothing new has been opened"
        backend, self._backend = self._backend, None
        return Engine(self._manifest, backend, self._settings.limits)

    async def watch(self, offer: Callable[[Engine], None], stop: asyncio.Event) -> None:
        """Offer each new bundle until `stop`. Cancelling this could leave a Triton running."""
        while not await _is_set_within(stop, _POLL_INTERVAL):
            await asyncio.to_thread(self._open_if_changed)
            if self._backend:
                offer(self.take_engine())

    def _open_if_changed(self) -> None:
        if (fingerprint := self._fingerprint()) == self._tried:
            return
        self._tried = fingerprint
        try:
            self.open()
        except Exception as error:
            metrics.RELOADS.labels("failed").inc()
            unexpected = None if isinstance(error, SetupError) else error
            logs.event("new bundle not loaded", logging.ERROR, unexpected, reason=str(error))

    def _fingerprint(self) -> list[tuple[int, int, int]]:
        """The graphs count too, so that a copy that was under way is tried again when it ends."""
        try:
            files = [self._folder / MANIFEST, *sorted(self._folder.glob("*/*/*.onnx"))]
            return [(x.st_ino, x.st_size, x.st_mtime_ns) for x in map(Path.stat, files)]
        except OSError:
            return []


async def _is_set_within(event: asyncio.Event, seconds: float) -> bool:
    try:
        return await asyncio.wait_for(event.wait(), seconds)
    except TimeoutError:
        return False
