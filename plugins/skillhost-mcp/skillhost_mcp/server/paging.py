"""Cursors that name an item of a sorted list, so that they hold on any replica and across edits."""

import bisect
from collections.abc import Sequence

from mcp import MCPError, types

_PREFIX = "after:"
_PAGE_SIZE = 250
_MOST_PAGES = 50  # the official client gives up after 100


def page(names: Sequence[str], params: types.PaginatedRequestParams | None) -> tuple[Sequence[str], str | None]:
    """One page of sorted names, and the cursor of the next."""
    cursor = params.cursor if params else None
    if cursor and not cursor.startswith(_PREFIX):
        raise MCPError(types.INVALID_PARAMS, "The cursor is not one that this server gave out.")
    start = bisect.bisect_right(names, cursor.removeprefix(_PREFIX)) if cursor else 0
    end = start + max(_PAGE_SIZE, len(names) // _MOST_PAGES)
    return names[start:end], _PREFIX + names[end - 1] if end < len(names) else None
