"""What PyOpenCL's calls mean, for the hooks that watch and accelerate them."""
