"""Pre-training: the corpus of a run, its recipe, its starting model, the features of a teacher and held-out loss."""
