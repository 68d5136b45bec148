"""Every way a request can fail, and how each protocol says so."""

from typing import NamedTuple

from grpc import StatusCode

from gatecap import GatecapError, ImageError, OptionError
from gatecap.errors import ImageTooLargeError

SHUTTING_DOWN = "the gateway is shutting down"


class BadRequestError(GatecapError):
    """The request has the wrong shape."""


class UnauthenticatedError(GatecapError):
    """The API key is missing or wrong."""


class SlowUploadError(GatecapError):
    """The request did not arrive in time."""


class HungUpError(GatecapError):
    """The client left, or its deadline passed."""


class OverloadedError(GatecapError):
    """The queue is full."""


class NotReadyError(GatecapError):
    """The model cannot run now."""


class WrongBundleError(NotReadyError):
    """Triton serves another bundle than the gateway has."""


class Failure(NamedTuple):
    code: str
    http_status: int
    grpc_status: StatusCode
    message: str


_KINDS = (
    (ImageTooLargeError, "too_large", 413, StatusCode.RESOURCE_EXHAUSTED),
    (ImageError, "bad_image", 400, StatusCode.INVALID_ARGUMENT),
    (OptionError, "bad_option", 400, StatusCode.INVALID_ARGUMENT),
    (BadRequestError, "bad_request", 400, StatusCode.INVALID_ARGUMENT),
    (UnauthenticatedError, "unauthenticated", 401, StatusCode.UNAUTHENTICATED),
    (SlowUploadError, "slow_upload", 408, StatusCode.DEADLINE_EXCEEDED),
    (HungUpError, "abandoned", 499, StatusCode.CANCELLED),
    (OverloadedError, "overloaded", 429, StatusCode.RESOURCE_EXHAUSTED),
    (NotReadyError, "unavailable", 503, StatusCode.UNAVAILABLE),
)
INTERNAL = Failure(
    "internal", 500, StatusCode.INTERNAL, "the gateway failed; its log has the cause"
)
# A message may quote the request, and gRPC drops a call whose trailers pass 8 KiB.
_LONGEST_MESSAGE = 500


def classify(error: BaseException) -> Failure:
    for kind, code, http_status, grpc_status in _KINDS:
        if isinstance(error, kind):
            message = str(error)[:_LONGEST_MESSAGE].encode(errors="replace").decode()
            return Failure(code, http_status, grpc_status, message)
    return INTERNAL
