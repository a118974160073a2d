"""A folder for each kind of task, and packages for what they share. None of it imports torch until a model runs."""
