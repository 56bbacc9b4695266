"""Running the kernels, on the simulator or a GPU, and reporting what they cost."""
