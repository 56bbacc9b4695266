import numpy as np

RADIUS = 2


def reference(image, w, rows, cols):
    padded = np.pad(image, RADIUS)
    terms = [w[i, j] * padded[i : i + rows, j : j + cols] for i, j in np.ndindex(w.shape)]
    return np.stack(terms).sum(axis=0)
