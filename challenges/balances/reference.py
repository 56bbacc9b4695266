import numpy as np


def reference(account, amount, accounts):
    out = np.zeros(accounts, np.int64)
    np.add.at(out, account, amount)
    return out
