"""Tokenizers and their vocabularies: loading, training, borrowing and extending them."""
