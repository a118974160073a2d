"""This package turns documents into pre-training rows: sentences, the token store, pairs and masks."""
