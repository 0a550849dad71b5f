"""From LLVM IR to running code: loading, linking, threads and calls."""
