"""`skillhost eval`: whether the right skill gets picked for each request that its author wrote down."""
