"""Convolution and pooling on dense images. Each routine is compiled for a window's form, and takes any sizes."""

from sot.backends.native.windows.convolution import Convolution, convolve
from sot.backends.native.windows.pooling import pool_images

__all__ = ["Convolution", "convolve", "pool_images"]
