"""Decides from measurements when to compile, and when CPython is the quicker way to run a function or a loop."""
