"""This package has one Accelerate loop for pre-training and every task, with its optimisers, checkpoints and logs."""
