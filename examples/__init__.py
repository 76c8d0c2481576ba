"""Programs to read and run. The benchmarks and the tests import them too."""
