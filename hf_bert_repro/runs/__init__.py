"""Output folders: who holds one, its manifest, its cache of chunks, and the model folder that it becomes."""
