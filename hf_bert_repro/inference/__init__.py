"""This package opens models that are stored, in memory or exported, and runs them over examples."""
