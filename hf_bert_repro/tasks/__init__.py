"""This package has a folder for each kind of task, and the code that they share. Only running a model imports torch."""
