"""Control flow. A condition is a Python bool."""

from sot.ir.graph import Kind, Op

IF = Op("if", Kind.CONTROL)
"""(condition) with regions (then, else), which take no parameters. Gives the results of the one that ran."""

FOR = Op("for", Kind.CONTROL)
"""(count, *initial) with one region: (trip, *carried) -> (again, *carried). Gives the last carried values.

`trip` counts from 0. The loop stops after `count` trips, which may be 0 or fewer, or once `again` is false.
The node's `snapshot`, if any, is unused; a `poll` node in the body is where signals are handled.
"""

WHILE = Op("while", Kind.CONTROL)
"""(*initial): as `for`, with no count. The body runs at least once."""

CHECK = Op("check", Kind.CONTROL)
"""(condition), warns=None: side exit unless it holds.

If NumPy only warns where it does not, `warns()` gives that warning. A back end may call it, and go on.
"""

EXIT = Op("exit", Kind.CONTROL)
"""(): side exit. It is the last node of its region."""

POLL = Op("poll", Kind.CONTROL)
"""(): a place where signal handlers may run. A back end uses enough of these to answer promptly.

What a handler raises leaves as a RAISED side exit, or as it is where the node has no snapshot.
"""

UNWRAP = Op("unwrap", Kind.NUMBER, lambda value, *, result: result.cls(value), shaped=True)
"""(NumPy scalar or size): the Python number of the same kind, as a value of its own. Fails for a uint64 past int64."""
