"""The work of the commands add, remove, update and sync. `actions` is the way in."""
