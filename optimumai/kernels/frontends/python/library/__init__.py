"""The functions of Python, `math` and NumPy that a kernel may call."""
