"""Model folders in: loading, and TensorFlow import."""
