def reference(rgb):
    return 0.3 * rgb[0::3] + 0.6 * rgb[1::3] + 0.1 * rgb[2::3]
