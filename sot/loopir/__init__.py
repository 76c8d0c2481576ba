"""Loop nests: what array operations become. They are fused, tiled and sealed into kernels here."""
