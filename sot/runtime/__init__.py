"""The decorator, the cache of translations, and the driver that runs them."""
