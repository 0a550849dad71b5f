"""What the reverse sweep in backward.py calls on: its edges, its sums, and its care for zeros."""
