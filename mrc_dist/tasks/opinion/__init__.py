"""Opinion questions: a statement is true, false or unidentified, given a passage."""
