"""What the gRPC and HTTP servers share: the key, the queue and the model."""

import asyncio
import hmac
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from gatecap import Caption, Options
from gatecap.bundle.manifest import Manifest
from gatecap_serving.admission import Admission
from gatecap_serving.failures import SHUTTING_DOWN, SlowUploadError, UnauthenticatedError
from gatecap_serving.inference.supervisor import Supervisor
from gatecap_serving.ops import metrics
from gatecap_serving.settings import Settings

# Room in a request for what is not the image: its name, the options and the framing.
ENVELOPE_BYTES = 2**20


class Service:
    def __init__(self, settings: Settings, supervisor: Supervisor, admission: Admission) -> None:
        self.settings, self.admission = settings, admission
        # First the gateway says that it is not ready, and then it takes no new requests.
        self.leaving, self.draining = asyncio.Event(), asyncio.Event()
        self._supervisor = supervisor
        metrics.READY.set_function(lambda: self.problem is None)

    @property
    def manifest(self) -> Manifest:
        return self._supervisor.engine.manifest

    @property
    def problem(self) -> str | None:
        """Why the gateway is not ready."""
        if self.leaving.is_set():
            return SHUTTING_DOWN
        return self._supervisor.problem

    def photos_in_flight(self, processes: int) -> int:
        """How many one client needs to keep them busy. It leaves half the queue to others."""
        return min(processes * self._supervisor.engine.photos_at_once, self.settings.max_queue // 2)

    def authenticate(self, authorization: str | None) -> None:
        if (key := self.settings.api_key) is None:
            return
        scheme, _, given = (authorization or "").partition(" ")
        if scheme.lower() != "bearer":
            raise UnauthenticatedError("an API key is needed, as `Authorization: Bearer KEY`")
        if not hmac.compare_digest(given.strip().encode(), key.encode()):
            raise UnauthenticatedError("the API key is wrong")

    def check_room(self, size: int = 0) -> None:
        """Refuse now what would be refused after its upload."""
        self._supervisor.check()
        self.admission.check(size)

    @asynccontextmanager
    async def upload_deadline(self) -> AsyncIterator[None]:
        seconds = self.settings.upload_timeout
        try:
            async with asyncio.timeout(seconds):
                yield
        except TimeoutError:
            raise SlowUploadError(f"the request did not arrive within {seconds:g} s") from None

    async def caption(self, image: bytes, options: Options) -> Caption:
        """The caller holds the image's share of `admission.bytes`."""
        with self.admission.photos.hold(1):
            return await self._supervisor.caption(image, options)
