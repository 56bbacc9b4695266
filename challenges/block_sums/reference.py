import numpy as np

BLOCK = 128


def reference(x, n):
    return np.concatenate([x, np.zeros(-n % BLOCK)]).reshape(-1, BLOCK).sum(axis=1)
