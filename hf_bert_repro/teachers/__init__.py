"""This package defines what a student may ask of a teacher, implements that for BERT, and chooses one for `adapt`."""
