"""Models in forms that other programs run, and models that other programs fitted."""
