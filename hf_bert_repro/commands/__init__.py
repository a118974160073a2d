"""One file for each command: the only place where data, model, training and publishing are wired together."""
