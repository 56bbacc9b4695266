import numpy as np

BINS = 64


def reference(pixels):
    return np.bincount(pixels, minlength=BINS)
