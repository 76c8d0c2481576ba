"""Matrix products and dot products on strided operands."""

from sot.backends.native.products.entry import dot, matmul, supports
from sot.backends.native.products.problem import Epilogue, Matrix

__all__ = ["Epilogue", "Matrix", "dot", "matmul", "supports"]
