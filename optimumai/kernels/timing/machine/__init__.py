"""A model of the GPU: from instructions and memory requests to time."""
