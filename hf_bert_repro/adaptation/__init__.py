"""This package has the work of `adapt`: its inputs, its stages and the choice of the model that it keeps."""
