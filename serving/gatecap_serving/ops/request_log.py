"""One request's id, log line and metrics, whatever its protocol."""

import asyncio
import logging
import re
import time
import uuid
from typing import Self

from gatecap_serving.failures import INTERNAL, Failure, HungUpError, classify
from gatecap_serving.ops import logs, metrics

REQUEST_ID_KEY = "x-request-id"
_USABLE_ID = re.compile(r"[A-Za-z0-9_.:=-]{1,128}")


class RequestLog:
    """A context manager around the handling of one request."""

    def __init__(self, route: str, request_id: str | None = None) -> None:
        self.route = route
        self.id = (
            request_id if request_id and _USABLE_ID.fullmatch(request_id) else uuid.uuid4().hex
        )
        self.code = "ok"
        self._began = time.perf_counter()

    def fail(self, error: BaseException) -> Failure:
        failure = classify(HungUpError() if isinstance(error, asyncio.CancelledError) else error)
        self.code = failure.code
        if failure is INTERNAL:
            logs.event("request failed", logging.ERROR, error, request_id=self.id)
        return failure

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is not None and self.code == "ok":
            self.fail(error)
        seconds = time.perf_counter() - self._began
        metrics.REQUESTS.labels(self.route, self.code).inc()
        metrics.REQUEST_SECONDS.labels(self.route).observe(seconds)
        # The code but not the message, which may quote the request.
        logs.event(
            "request",
            request_id=self.id,
            route=self.route,
            code=self.code,
            seconds=round(seconds, 4),
        )
