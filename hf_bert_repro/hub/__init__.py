"""This package writes model cards and publishes models."""
