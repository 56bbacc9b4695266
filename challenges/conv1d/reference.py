import numpy as np

RADIUS = 3


def reference(x, w, n):
    padded = np.concatenate([np.zeros(RADIUS), x, np.zeros(RADIUS)])
    return (padded[np.arange(n)[:, None] + np.arange(w.size)] * w).sum(axis=1)
