"""The `mrc` command: parse, call, print."""
