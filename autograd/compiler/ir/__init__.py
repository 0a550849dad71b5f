"""What the planner makes and the emitter reads: expressions, kernels and blueprints."""
