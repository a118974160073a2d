"""From documents to pre-training rows: sentences, vocabulary, the store, pairs and masking."""
