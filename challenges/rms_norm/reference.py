import numpy as np

EPS = 1e-5


def reference(x, gain, cols):
    return x / np.sqrt((x * x).sum(axis=1, keepdims=True) / cols + EPS) * gain
