"""Tools that look at a graph: the gradient checker, find_nan and the export to NetworkX."""
