"""From LLVM IR to running code: loading, caching, threads and calls."""
