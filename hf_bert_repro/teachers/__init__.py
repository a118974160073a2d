"""This package defines what a student may ask of a teacher, implements that, and chooses a teacher for `adapt`."""
