"""The locks around LLVM. They stand apart so that other locks can be ordered against them without loading LLVM."""

import os
import threading

# A fork waits for them all, so that no child inherits a half-done compilation.
llvm_lock = threading.RLock()
"""Held while linking."""
seats = [threading.RLock() for _ in range(8)]
"""A thread holds one while it compiles a unit."""

for _lock in (*seats, llvm_lock) if hasattr(os, "register_at_fork") else ():
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
