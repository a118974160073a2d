"""Data sets and collators for Trainer, and metrics for `evaluate`."""
