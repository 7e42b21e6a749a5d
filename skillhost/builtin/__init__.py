"""Our own plugins. They use the same hooks as anyone's, and config can block each by its name."""

from skillhost.builtin import folders, packs, pin_all, python_tools, spec

PLUGINS = {"folders": folders, "packs": packs, "spec": spec, "python-tools": python_tools, "pin-all": pin_all}
