"""`mrc export`: a module `to_FORMAT` for each format."""
