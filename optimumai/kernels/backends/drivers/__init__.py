"""NVIDIA's driver and compiler, and the libraries through which a kernel reaches them."""
