"""This package loads tokenizers, and trains, borrows and extends their vocabularies."""
