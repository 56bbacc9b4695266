import numpy as np

BLOCK = 256


def reference(x, n):
    return np.concatenate([x, np.full(-n % BLOCK, np.inf)]).reshape(-1, BLOCK).min(axis=1)
