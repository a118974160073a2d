"""Bring what earlier releases stored into today's forms, as it is loaded. No other package knows of an older form.

`records` migrates the files that describe a run or a model, and `chunks` the unfinished work of a stopped job. A recipe
needs no migration, because a key that a later release added has a default that keeps the earlier behaviour.
"""
