"""`skillhost export`: publishing skills as self-contained zips, folders or a site. `exporter` is the way in."""
