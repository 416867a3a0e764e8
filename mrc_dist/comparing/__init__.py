"""`mrc compare`: two experiments, or two files of predictions, question by question."""
