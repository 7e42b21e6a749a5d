"""Deciding which of a result's parts may be attached.

An attachment stays in the history, so one that the provider refuses would make every later request fail too. Such a
part is left out, and the result's text says why.
"""

import contextlib
import io
import re
import zlib
from collections.abc import Iterable, Iterator

import attrs

from skillhost._util import limits
from skillhost._util.text import inert
from skillhost.activation.results import caption, is_viewable, viewable_type
from skillhost.formats.media_limits import PDF, MediaLimits
from skillhost.tools import Media, Result

_MOST_INFLATED_BYTES = 16 * 1024 * 1024


class Attachments:
    """Counts the attachments of one request, and admits more while the provider's limits allow."""

    def __init__(self, provider: MediaLimits, types: frozenset[str] | None, earlier: Iterable[bytes]) -> None:
        """`types` are those that the host allows, and `earlier` is what the history holds already."""
        self._limits = provider
        if types is None:
            types = provider.types if provider.by_default else frozenset()
        self._types = types & provider.types
        self._bytes = 0
        self._image_sides: list[int] = []
        self._document_pages: list[int] = []
        for data in earlier:
            self._count(data)

    def admit(self, result: Result) -> Result:
        """Return the result with only the parts that may be attached, and count those parts."""
        text = result.text
        kept = []
        for media in result.parts:
            obstacle = self._obstacle(media)
            if obstacle is None:
                self._count(media.data)
                kept.append(media)
                continue
            refusal = f"{inert(media.name)} ({inert(media.media_type)}) is not attached: {obstacle}."
            if caption(media) not in text:
                text = f"{text}\n{refusal}" if text else refusal
            elif is_viewable(media):  # otherwise the caption already says that it cannot be shown
                text = text.replace(caption(media), refusal, 1)
        return attrs.evolve(result, text=text, parts=tuple(kept))

    def _count(self, data: bytes) -> None:
        self._bytes += len(data)
        kind = viewable_type(data)
        if kind == PDF:
            self._document_pages.append(_page_count(data))
        elif kind:
            self._image_sides.append(_longest_side(data))

    def _obstacle(self, media: Media) -> str | None:
        """Why the part cannot be attached, or None if it can."""
        if media.media_type not in self._types:
            return "this type cannot be shown here"
        if media.media_type != viewable_type(media.data):
            return "its content is of another type"
        if len(media.data) > limits.INLINE_MEDIA_BYTES:
            return f"it is larger than {limits.INLINE_MEDIA_BYTES:,} bytes"
        if self._bytes + len(media.data) > self._limits.total_bytes:
            return "the conversation has no room for more attachments"
        return self._pdf_obstacle(media.data) if media.media_type == PDF else self._image_obstacle(media.data)

    def _image_obstacle(self, data: bytes) -> str | None:
        bounds = self._limits
        side = _longest_side(data)
        if not side:
            return "the image is damaged"
        if bounds.side_pixels and side > bounds.side_pixels:
            return f"a side of {side:,} pixels is longer than the {bounds.side_pixels:,} that the model takes"
        sides = [*self._image_sides, side]
        are_many = bounds.many_images is not None and len(sides) > bounds.many_images
        if len(sides) > bounds.images or (are_many and max(sides) > bounds.side_pixels_among_many):
            return "the conversation has no room for more images"
        return None

    def _pdf_obstacle(self, data: bytes) -> str | None:
        bounds = self._limits
        if re.search(rb"/Encrypt\s*(?:\d+\s+\d+\s+R|<<)", data):
            return "it is encrypted"
        pages = _page_count(data)
        if pages > bounds.pages:
            return f"it has {pages:,} pages, and the model takes {bounds.pages:,}"
        if pages + sum(self._document_pages) > bounds.pages or len(self._document_pages) == bounds.documents:
            return "the conversation has no room for more documents"
        return None


def _longest_side(image: bytes) -> int:
    """The image's width or height in pixels, whichever is larger, or 0 if its header cannot be read."""
    import imagesize

    size = imagesize.get(io.BytesIO(image))
    return max(size) if min(size) > 0 else 0


def _page_count(pdf: bytes) -> int:
    """The number of page objects in a PDF. It overstates the pages only for a file that keeps earlier revisions."""
    return sum(len(re.findall(rb"/Type\s*/Page\b", objects)) for objects in (pdf, *_object_streams(pdf)))


def _object_streams(pdf: bytes) -> Iterator[bytes]:
    """The decompressed object streams of a PDF. Since PDF 1.5, page objects may be kept in those."""
    room = _MOST_INFLATED_BYTES
    for stream in pdf.split(b"endstream"):
        header, _, body = stream.partition(b"stream")
        if room and b"/ObjStm" in header:
            with contextlib.suppress(zlib.error):
                objects = zlib.decompressobj().decompress(body.lstrip(b"\r\n"), room)
                room -= len(objects)
                yield objects
