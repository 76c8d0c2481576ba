import os

# A fault inside sot must fail a test, not fall back to the right answer.
os.environ["SOT_STRICT"] = "1"
os.environ.setdefault("SOT_CACHE_DIR", "")
# What is captured must not depend on the machine's load. The policy's own tests turn this on, with a clock of theirs.
os.environ.setdefault("SOT_ADAPTIVE", "0")
