"""Small native functions for tests to call."""

import subprocess
import sys
import textwrap
from pathlib import Path

from sot.backends.native import jit
from sot.backends.native.assembler import I64, PTR, Module, define
from sot.backends.native.support import layout, objects, scalars

ROOT = Path(__file__).parents[2]


class Arguments:
    """The arguments and constants of a builtin, as its body sees them."""

    def __init__(self, c, self_object, args):
        self.c, self.self_object, self.args = c, self_object, args

    def __getitem__(self, index):
        return (self.args + 8 * index).load(PTR)

    def int(self, index):
        return scalars.unbox_int(self.c, self[index])[0]

    def constant(self, index):
        return objects.tuple_item(self.self_object, index)


def builtin_unit(body, opt=jit.Opt.NONE):
    module = Module()
    with define(module, "entry", PTR, PTR, PTR, I64) as (c, (self_object, args, _)):
        result = body(c, Arguments(c, self_object, args))
        c.ret(objects.incref(c, objects.none(c)) if result is None else result)
    return jit.Unit(module, opt)


def builtin(body, constants=(), opt=jit.Opt.NONE):
    """Compile `body(code, arguments)`, which gives a new reference, or None for None."""
    return objects.make_builtin(jit.compile_unit(builtin_unit(body, opt)), "entry", constants)


def box(c, value):
    return scalars.box_python(c, c.wrap(value).to(I64), int)


def new_tuple(c, items):
    """Takes over the items' references."""
    made = c.call("PyTuple_New", PTR, len(items))
    for position, item in enumerate(items):
        (made + layout.TUPLE_ITEMS + 8 * position).store(item)
    return made


def run_python(source, *options):
    """Run a program in a new interpreter, and give what it printed."""
    command = [sys.executable, *options, "-c", textwrap.dedent(source)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()
