"""Start from class names and unlabelled text, and choose the rows that are most worth labelling."""
