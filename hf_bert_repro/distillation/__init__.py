"""This package distils models. It has the students, their soft labels, and the stages of `distill` and `adapt`."""
