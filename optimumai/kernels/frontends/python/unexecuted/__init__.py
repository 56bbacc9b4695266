"""Kernels, helpers and constants from a file that is read and never executed, such as a student's."""
