def reference(a, b, a_scale, b_scale):
    return (a @ b) * a_scale[:, None] * b_scale


def scaled_first(a, b, a_scale, b_scale):
    """As right, but its sum is rounded."""
    return (a * a_scale[:, None]) @ (b * b_scale)


ALTERNATIVES = [scaled_first]
