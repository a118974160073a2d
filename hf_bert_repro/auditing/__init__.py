"""This package audits a model and its data. It finds seen rows, judges labels, and writes tables and a page."""
