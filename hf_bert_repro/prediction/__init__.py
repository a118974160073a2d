"""This package applies a model to new rows with `predict`'s heads, and writes the results beside the rows."""
