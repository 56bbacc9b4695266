"""A model of NVIDIA's compiler: from the IR to the instructions that a warp would issue."""
