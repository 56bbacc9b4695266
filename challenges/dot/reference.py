def reference(a, b):
    return (a * b).sum(keepdims=True)
