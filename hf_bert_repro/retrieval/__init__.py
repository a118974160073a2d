"""This package searches documents, scores a search against judgements, and adapts an encoder to a collection."""
