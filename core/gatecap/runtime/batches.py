"""What `caption_many` does with a bad argument or image, in the library and in both clients."""

from gatecap.errors import GatecapError, OptionError


def refuse_single(images: object) -> None:
    if isinstance(images, str | bytes):
        raise TypeError("caption_many takes a list of images; use caption for one")


def failure_at(index: int, error: Exception, return_exceptions: bool) -> Exception:
    """Name the image in its error, and raise that unless it is to stand in for the caption."""
    if isinstance(error, OptionError):  # it is no image's fault
        raise error
    if isinstance(error, GatecapError):
        error.index, error.args = index, (f"image at index {index}: {error}",)
    else:
        error.add_note(f"from the image at index {index}")
    if not return_exceptions:
        raise error
    if isinstance(error, GatecapError):  # Its frames would keep the half-decoded picture alive.
        error.__traceback__ = error.__cause__ = error.__context__ = None
    return error
