import numpy as np

EPS = 1e-5


def reference(x, gain, bias, rows):
    centred = x - x.sum(axis=0) / rows
    variance = (centred * centred).sum(axis=0) / rows
    return centred / np.sqrt(variance + EPS) * gain + bias
