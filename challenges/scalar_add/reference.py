def reference(a, scalar):
    return a + scalar
