"""This package reads and writes files, tables and rows in memory. It knows nothing of BERT."""
