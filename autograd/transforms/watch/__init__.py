"""Noting what a trace could read, to tell when it is out of date."""
