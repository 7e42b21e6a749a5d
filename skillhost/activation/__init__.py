"""Making a validated skill ready for use: checking trust, then loading its tools."""
