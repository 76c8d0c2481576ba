"""Python's rules over Variables: how values are read, and what attributes, calls and iteration mean."""
