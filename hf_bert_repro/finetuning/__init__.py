"""This package has `fit`, which fine-tunes a model on rows in memory, and the parts that it is made of."""
