import numpy as np


def reference(x):
    kept = x[x > 0]
    out = np.ma.masked_all(x.shape)
    out[: kept.size] = kept
    return {"out": out, "count": [kept.size]}


def canonical(out, x):
    kept = np.count_nonzero(x > 0)
    return np.concatenate([np.sort(out[:kept]), out[kept:]])
