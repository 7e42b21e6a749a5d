"""What a provider takes as attachments."""

from typing import NamedTuple

IMAGES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
PDF = "application/pdf"


class MediaLimits(NamedTuple):
    """The bounds beyond which a provider refuses a request. All but the first three hold for a request as a whole."""

    by_default: bool
    """Whether every model behind this API takes media, so that the host need not ask for it."""
    types: frozenset[str] = IMAGES | {PDF}
    side_pixels: int | None = None
    total_bytes: int = 14_000_000
    """As base64, this leaves room for the text in a request of 20 MB."""
    images: int = 100
    documents: int | None = None
    pages: int = 100
    many_images: int | None = None
    """In a request with more images than this, no side may be longer than `side_pixels_among_many`."""
    side_pixels_among_many: int = 2000
