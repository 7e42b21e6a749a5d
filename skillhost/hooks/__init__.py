"""The plugin system: the hooks, the records that they yield, and the registry of what is installed."""
