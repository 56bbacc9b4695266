import numpy as np


def reference(x, n):
    return np.pad(x, (0, -n % 32)).reshape(-1, 32).cumsum(axis=1).ravel()[:n]
