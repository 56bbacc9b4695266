import numpy as np

EPS = 1e-5


def make_inputs(rng, values, x):
    """Rows whose mean dwarfs their spread."""
    return {"x": 3000 + rng.standard_normal(x.shape)} if values == "large" else {}


def reference(x, gain, bias, cols):
    centred = x - x.sum(axis=1, keepdims=True) / cols
    variance = (centred * centred).sum(axis=1, keepdims=True) / cols
    return centred / np.sqrt(variance + EPS) * gain + bias
