"""This package reads a task's files into checked splits of examples. Nothing here needs a model or a tokenizer."""
