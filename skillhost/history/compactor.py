"""What session/ still imports from here."""

from skillhost.history.compaction import Compactor, as_messages
from skillhost.history.compaction import run_compactor as run

__all__ = ["Compactor", "as_messages", "run"]
