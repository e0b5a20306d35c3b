"""What can be proved of a kernel. Each analysis is near-linear in its size."""
