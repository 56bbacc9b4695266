import numpy as np


def reference(x):
    padded = np.concatenate([[0.0], x, [0.0]])
    return (x + padded[:-2] + padded[2:]) / 3
