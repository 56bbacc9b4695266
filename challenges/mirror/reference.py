def reference(image):
    return image[:, ::-1]
