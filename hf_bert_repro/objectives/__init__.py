"""This package holds the training objectives. Each is one file, and returns named sums of losses."""
