import numpy as np


def reference(heat, steps):
    for _ in range(steps):
        heat = heat / 2 + (np.roll(heat, 1, axis=1) + np.roll(heat, -1, axis=1)) / 4
    return heat
