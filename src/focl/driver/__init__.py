"""The only importer of PyOpenCL and cffi: foreign calls, discovery and vendor quirks."""
