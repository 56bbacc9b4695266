"""Challenge folders: finding them, and reading their texts, task and kernels."""
