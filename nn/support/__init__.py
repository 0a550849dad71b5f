"""Checks of arguments and of the installation."""
