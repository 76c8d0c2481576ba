"""The functions whose NumPy and PyTorch conventions differ, in NumPy's: they are NumPy's own."""

from numpy import equal, max, median, min, nanmedian, sort, split, unique
from numpy.linalg import slogdet

__all__ = ["equal", "max", "median", "min", "nanmedian", "slogdet", "sort", "split", "unique"]
