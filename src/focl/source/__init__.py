"""OpenCL C text: loading, analysis and rewriting. Needs no device."""
