"""Cleaning, segmenting and tokenizing text; vocabularies and word vectors."""
