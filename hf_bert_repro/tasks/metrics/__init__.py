"""Scoring: intervals, baselines, the rows that count, and what an audit asks of a kind."""
