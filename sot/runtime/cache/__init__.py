"""The translations of each code object, and the making of new ones."""
