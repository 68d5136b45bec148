"""Caption photos, with a gate on every word.

The names below are the public interface. The submodules are shared with gatecap's other packages
and may change between releases.
"""

from gatecap import _telemetry  # noqa: F401
from gatecap.captioner import Captioner
from gatecap.errors import GatecapError, ImageError, OptionError, SetupError
from gatecap.images import Limits
from gatecap.options import Options
from gatecap.records import Caption, DetectedObject, Word

__all__ = [
    "Caption",
    "Captioner",
    "DetectedObject",
    "GatecapError",
    "ImageError",
    "Limits",
    "OptionError",
    "Options",
    "SetupError",
    "Word",
]
