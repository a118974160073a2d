"""The parts of an audit: which rows a model has seen, how labels are judged, the tables, and the page."""
