"""Problems as data: the record, and the list of our own codes."""
