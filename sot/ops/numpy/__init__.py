"""NumPy's functions and methods, each built from primitives."""
