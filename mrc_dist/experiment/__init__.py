"""From a config to cells and runs; then prepare, schedule, average, score and report."""
