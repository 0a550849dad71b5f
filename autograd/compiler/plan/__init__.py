"""From a graph of primitives to kernels over buffers. Nothing here knows LLVM."""
