"""What `mrc doctor` and `--dry-run` find out before a job starts."""
