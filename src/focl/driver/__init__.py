"""The only importer of PyOpenCL and cffi: foreign calls, discovery and vendor quirks."""

# Under `focl run` this import installs hooks, which must find no module of this package half made.
import pyopencl  # noqa: F401
