"""Plain NumPy against captured, side by side. Run `python -m benchmarks --help`."""
