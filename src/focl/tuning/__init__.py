"""Makes kernels faster. It sees a device only through `protocol`."""
