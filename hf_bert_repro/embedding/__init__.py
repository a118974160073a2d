"""Vectors of texts, words and pieces: pooling, documents, and the files that hold the vectors."""
