"""Call OpenCL kernels like functions."""
