import numpy as np


def reference(x):
    return np.sqrt((x * x).sum(axis=1))
