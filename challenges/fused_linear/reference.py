import numpy as np


def reference(x, w, bias):
    return np.maximum(x @ w + bias, 0)
