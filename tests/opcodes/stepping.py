"""A driver that runs a function through `resume` alone."""

import inspect
import traceback
from functools import lru_cache

from opcodes import RETURNED, UNBOUND, decode, resume


def first_state(function, *args, **kwargs):
    program = decode(function.__code__)
    bound = inspect.signature(function, follow_wrapped=False).bind(*args, **kwargs)
    bound.apply_defaults()
    cells = list(function.__closure__ or ())
    own = program.slot_names[: len(program.slot_names) - len(cells)]
    return [bound.arguments.get(name, UNBOUND) for name in own] + cells


def find(program, opcode, nth=0):
    return [pc for pc, each in enumerate(program.instructions) if each.opcode is opcode][nth]


@lru_cache(maxsize=4096)
def resumer(function, pc, stops):
    return resume(decode(function.__code__), pc, function.__globals__, stops=stops)


def run_stepping(function, *args, steps=None):
    """Performs `steps` instructions one at a time (all, by default), then the rest in one go."""
    program = decode(function.__code__)
    pc, state, done = 0, first_state(function, *args), 0
    while pc != RETURNED:
        assert len(state) == len(program.slot_names) + program.depths[pc]
        stops = frozenset() if done == steps else program.successors(pc)
        pc, state = resumer(function, pc, stops)(state)
        done += 1
    return state


def outcome(call):
    """All that can be seen of `call(log)`."""
    log = []
    try:
        return log, call(log)
    except Exception as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        place = last.filename, last.name, last.lineno, last.colno, last.end_colno
        return log, type(error), str(error), repr(error.__cause__), repr(error.__context__), place
