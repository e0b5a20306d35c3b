"""Each of the examples as a careful PyOpenCL user writes it, with the same kernels and steps."""
