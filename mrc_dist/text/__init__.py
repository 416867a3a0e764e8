"""Reading, cleaning and segmenting text; vocabularies and word vectors."""
