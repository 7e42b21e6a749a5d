"""The limits that a provider sets on attachments."""

from typing import NamedTuple

IMAGES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
PDF = "application/pdf"


class MediaLimits(NamedTuple):
    """The limits beyond which a provider refuses a request. Those from `total_bytes` on apply to a whole request."""

    by_default: bool
    """Whether every model behind this API accepts media, so that attachments are on unless the host turns them off."""
    types: frozenset[str] = IMAGES | {PDF}
    side_pixels: int | None = None
    """The limit on an image's width and height."""
    total_bytes: int = 14_000_000
    """As base64, this leaves room for the text in a request of 20 MB."""
    images: int = 100
    documents: int | None = None
    pages: int = 100
    many_images: int | None = None
    """In a request with more images than this, no side may be longer than `side_pixels_among_many`."""
    side_pixels_among_many: int = 2000
