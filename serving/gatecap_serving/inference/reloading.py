"""Loading the bundle, at the start and whenever its folder holds a new one."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gatecap import SetupError
from gatecap.bundle.folder import DEFAULT_BUNDLE, MANIFEST, Bundle
from gatecap.bundle.manifest import Manifest
from gatecap_serving.inference.backends import open_backend
from gatecap_serving.inference.engine import Engine
from gatecap_serving.ops import logs, metrics
from gatecap_serving.settings import Settings

_POLL_INTERVAL = 1.0


class BundleWatcher:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._folder = settings.model or DEFAULT_BUNDLE
        self._tried = self._fingerprint()
        self._manifest: Manifest | None = None

    def load(self, bundle: Bundle) -> Engine:
        """A download can make this take long."""
        backend, self._manifest = open_backend(bundle, self._settings), bundle.manifest
        return Engine(bundle.manifest, backend, self._settings.limits)

    async def watch(self, offer: Callable[[Engine], None], stop: asyncio.Event) -> None:
        """Offer each new bundle until `stop`. Cancelling this could leave a Triton running."""
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _POLL_INTERVAL)
                return
            if engine := await asyncio.to_thread(self._load_if_changed):
                offer(engine)

    def _load_if_changed(self) -> Engine | None:
        if (fingerprint := self._fingerprint()) == self._tried:
            return None
        self._tried = fingerprint
        try:
            bundle = Bundle.open(self._settings.model)
            return None if bundle.manifest == self._manifest else self.load(bundle)
        except Exception as error:
            metrics.RELOADS.labels("failed").inc()
            unexpected = None if isinstance(error, SetupError) else error
            logs.event("new bundle not loaded", logging.ERROR, unexpected, reason=str(error))
            return None

    def _fingerprint(self) -> list[tuple[int, int, int]]:
        """The graphs count too, so that a copy that was under way is tried again when it ends."""
        try:
            files = [self._folder / MANIFEST, *sorted(self._folder.glob("*/*/*.onnx"))]
            return [(x.st_ino, x.st_size, x.st_mtime_ns) for x in map(Path.stat, files)]
        except OSError:
            return []
