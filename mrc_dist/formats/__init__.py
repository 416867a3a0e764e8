"""Reads JSON, tables, workbooks and SQuAD's files as records, and checks their fields."""
