"""What the simulator computes with: Variables, their heap, and the behaviour of Python's builtins."""
