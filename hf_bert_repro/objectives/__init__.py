"""What a model is trained to do. Each objective is one file that returns named loss sums."""
