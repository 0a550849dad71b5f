"""What nodes are made of: arrays, shapes, leaves, and where they come from."""
