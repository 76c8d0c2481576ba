import os

# A fault inside sot must fail a test, not fall back to the right answer.
os.environ["SOT_STRICT"] = "1"
os.environ.setdefault("SOT_CACHE_DIR", "")
