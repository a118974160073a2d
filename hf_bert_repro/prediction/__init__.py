"""Applying a model to new rows: the heads that `predict` uses, and writing the results beside the rows."""
