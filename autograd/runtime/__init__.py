"""What every back end shares, and the interpreter."""
