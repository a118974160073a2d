"""This package turns examples into a model's rows and targets, and its outputs back into predictions."""
