"""The rows of `scripts/bench`. Each takes the public data and an empty folder, and yields lines."""
