import numpy as np

TILE = 16


def reference(x, packed, scales, k):
    codes = np.stack([packed & 15, packed >> 4], axis=1).reshape(k, -1)
    return x @ ((codes - 8) * scales[np.arange(k) // TILE])
