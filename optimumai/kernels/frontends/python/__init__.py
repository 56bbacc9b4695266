"""The front end for Python, in its two dialects."""
