"""`auto`: a search, a reranker and a reader as one model, which needs no training."""
