"""A tiny checkpoint as sentence-transformers saves it."""

import shutil
from pathlib import Path

from mrc_dist.text.embedding import Embedding


def save_embedder(folder, encoder, **way):
    shutil.copytree(encoder, folder)
    Embedding(**{"longest": 128} | way).publish(Path(folder), 16)
    return str(folder)


def their_vectors(folder, questions, passages):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(str(folder), device="cpu")
    return (
        model.encode_query(questions, normalize_embeddings=True),
        model.encode_document(passages, normalize_embeddings=True),
    )
