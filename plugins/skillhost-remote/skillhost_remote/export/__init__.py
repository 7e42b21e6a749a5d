"""`skillhost export`: skills as self-contained zips, folders or a well-known site."""
