"""Which files of a folder count as images, for the engine and the dock alike."""

IMAGE_SUFFIXES = frozenset(
    {".tif", ".tiff", ".jp2", ".jpg", ".jpeg", ".png", ".img", ".ecw", ".sid", ".ntf", ".vrt"}
)
