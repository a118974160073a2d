"""This package scores predictions.

It has intervals, baselines, the rows that count, and what an audit asks of a kind.
"""
