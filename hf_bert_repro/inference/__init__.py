"""Models to run, whether they are stored, in memory or exported, and the one way to run them over examples."""
