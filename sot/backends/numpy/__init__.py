"""The numpy back end: replays a graph with NumPy itself, as generated Python. It is the other back ends' oracle."""

from sot.backends.numpy.program import compile_graph

__all__ = ["compile_graph"]
