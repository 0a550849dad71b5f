"""Backprop held against finite differences."""
