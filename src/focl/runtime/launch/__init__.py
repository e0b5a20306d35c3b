"""Programs and their kernels: signatures, checked calls, and plans for launching."""
