"""This package runs experiments of many runs, such as sweeps and the whole paper, and writes their tables."""
