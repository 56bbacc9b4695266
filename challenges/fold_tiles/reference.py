import numpy as np

BLOCK = 64


def reference(x, n):
    tiles = np.concatenate([x, np.zeros(-n % BLOCK)]).reshape(-1, BLOCK)
    return x + tiles[:, ::-1].ravel()[:n]
