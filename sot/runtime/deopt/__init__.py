"""Deoptimisation: has CPython carry on from where a graph was left."""
