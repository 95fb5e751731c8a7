"""Search by example: an index of embeddings, a classifier on it, and the candidates to review."""
