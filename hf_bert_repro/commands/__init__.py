"""This package has a file for each command. Only here are data, model, training and publishing wired together."""
