"""One conversation: the catalog, the tools that a model gets, and keeping loaded skills in context."""
