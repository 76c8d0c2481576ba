"""The lock around LLVM. It stands apart so that other locks can be ordered against it without loading LLVM."""

import os
import threading

# A fork waits for it, so that no child inherits a half-done compilation.
llvm_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=llvm_lock.acquire, after_in_parent=llvm_lock.release, after_in_child=llvm_lock.release)
