"""The errors that gatecap raises on purpose. Each message names the cause and what to do."""


class GatecapError(Exception):
    """The base of every error whose message is meant for the user."""

    index: int | None = None  # of the image that failed, in a call of `caption_many`


class ImageError(GatecapError, ValueError):
    """One image cannot be read. Other images are unaffected."""


class ImageTooLargeError(ImageError):
    """One image is past the limit on bytes or pixels."""


class OptionError(GatecapError, ValueError):
    """A decoding option is out of range, or does not suit the model."""


class SetupError(GatecapError):
    """A model, file, setting or dependency is missing or wrong."""
