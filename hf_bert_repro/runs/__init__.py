"""Work that fills an output folder: its claim, stages, records and reports."""
