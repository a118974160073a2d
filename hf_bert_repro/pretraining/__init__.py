"""This package pre-trains models. It has a run's corpus, recipe, starting model, teacher features and held-out loss."""
