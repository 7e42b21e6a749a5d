"""skillhost's built-in plugins. They use the same hooks as any other, and config can block each by its name."""

from skillhost.builtin import folders, keywords, local_runner, packs, pin_all, placeholders, spec
from skillhost.builtin.python_tools import loader

PLUGINS = {
    "folders": folders,
    "packs": packs,
    "spec": spec,
    "python-tools": loader,
    "local-runner": local_runner,
    "pin-all": pin_all,
    "placeholders": placeholders,
    "keywords": keywords,
}
