"""Tells sot's own modules from the code that uses them."""

import sys

# These make calls for the user's code, as when a routed function is itself decorated.
_PROXIES = ("sot.runtime.", "sot.ops.frames", "sot.static", "sot.export")


def is_own_name(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] == "sot" and not module.startswith(_PROXIES)


def called_by_sot() -> bool:
    """Whether the function that asks was called from one of sot's modules. A trace asks its simulated frames."""
    caller = sys._getframe(1).f_back
    return caller is not None and is_own_name(caller.f_globals.get("__name__"))
