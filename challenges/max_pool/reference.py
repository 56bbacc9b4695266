import numpy as np

WINDOW = 3


def reference(image, rows, cols):
    padded = np.pad(image, ((0, -rows % WINDOW), (0, -cols % WINDOW)), constant_values=-np.inf)
    return padded.reshape(len(padded) // WINDOW, WINDOW, -1, WINDOW).max(axis=(1, 3))
