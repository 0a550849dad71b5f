"""Training on several MPI ranks."""
