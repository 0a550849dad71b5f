"""The trainer, and all that a fit does between its steps."""
