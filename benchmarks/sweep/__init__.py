"""Every native operation against NumPy, over dtypes, layouts, sizes and data: `python -m benchmarks.sweep`."""
