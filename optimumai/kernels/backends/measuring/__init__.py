"""Timing and profiling on a real GPU, and keeping the results."""
