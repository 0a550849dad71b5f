"""What outlives a process. `import autograd` begins here, so this file imports nothing."""
