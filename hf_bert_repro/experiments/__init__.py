"""Experiments of many runs: sweeps, the whole paper, and their tables."""
