"""Convolution and pooling on dense images. Each routine is compiled for a window's form, and takes any sizes."""

from sot.backends.native.windows.convolution import Convolution, convolve
from sot.backends.native.windows.filter_gradient import add_filter_gradient
from sot.backends.native.windows.pooling import locate_maxima, pool_images

__all__ = ["Convolution", "add_filter_gradient", "convolve", "locate_maxima", "pool_images"]
