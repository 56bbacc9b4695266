def reference(lengths):
    return lengths.cumsum(axis=1) - lengths
