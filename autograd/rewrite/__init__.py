"""Rewrites that keep a graph's meaning: stabilise it, lower it to primitives, simplify it."""
