"""Matrix products on strided operands."""

from sot.backends.native.products.entry import matmul, supports
from sot.backends.native.products.problem import Epilogue, Matrix

__all__ = ["Epilogue", "Matrix", "matmul", "supports"]
