"""Routines that do the work of call-outs: sorts, searches of sorted tables, and products of sparse matrices."""
