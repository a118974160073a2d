"""This package makes vectors of texts, words and pieces. It pools states, reads documents and writes the vectors."""
