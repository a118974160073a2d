"""Files, tables and rows in memory, in and out. Nothing here knows of BERT."""
