"""This package defines recipes: typed settings that are read from YAML and changed by flags. It never imports torch."""
