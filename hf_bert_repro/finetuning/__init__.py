"""Fine-tuning: `fit`, which trains a model on rows in memory, and the parts that it is made of."""
