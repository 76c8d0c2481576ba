"""Functions on NumPy arrays that follow PyTorch's conventions. `sot.enable_compat` routes the names in `__all__`."""

from sot.compat import nn as nn
from sot.compat.arrays import equal, slogdet, split, unique
from sot.compat.ordering import max, median, min, nanmedian, sort

__all__ = ["equal", "max", "median", "min", "nanmedian", "slogdet", "sort", "split", "unique"]
