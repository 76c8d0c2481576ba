"""Calls of functions that Numba has compiled. This imports Numba, so it is imported only once one has been seen."""
