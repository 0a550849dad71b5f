"""What a model's outputs stand for, and how they are read."""
