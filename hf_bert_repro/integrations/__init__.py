"""This package has data sets and collators for Trainer, metrics for `evaluate`, and the scikit-learn estimator."""
