"""Distillation: students, the soft labels that they learn from, and the stages of `distill` and `adapt`."""
