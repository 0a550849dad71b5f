"""The compiler: plan a graph as kernels, emit them as LLVM IR, and run them."""
