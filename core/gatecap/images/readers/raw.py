"""A camera's raw file, by the preview that the camera put in it."""

from io import BytesIO

from gatecap.errors import ImageError
from gatecap.images.geometry import Picture
from gatecap.images.rasters import array_raster
from gatecap.images.readers import EncodedImage, LazyImage, jpeg

PREVIEW_WARNING = "this is a camera raw file, so its embedded preview is described"
_NO_PREVIEW = "the raw file holds no preview that gatecap can read. Export it as a JPEG."


def read(file: EncodedImage, orientation: object = None) -> LazyImage:
    import rawpy

    with file.in_memory():
        try:
            with rawpy.imread(file.rewound()) as raw:
                preview = raw.extract_thumb().data
        except rawpy.LibRawIOError as error:
            raise EOFError from error
        except (rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError) as error:
            raise ImageError(_NO_PREVIEW) from error
        except rawpy.LibRawFileUnsupportedError as error:
            raise NotImplementedError("a camera's raw format that LibRaw does not know") from error
    if isinstance(preview, bytes):  # LibRaw gives a JPEG the camera's orientation.
        lazy = jpeg.read(EncodedImage(BytesIO(preview), file.side, file.limits))
    else:
        raster = array_raster(preview)
        lazy = LazyImage(raster.size, preview.nbytes, lambda: Picture(raster, orientation))
    return lazy._replace(warnings=(PREVIEW_WARNING,))
