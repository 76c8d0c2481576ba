"""Small native functions for tests to call."""

import subprocess
import sys
import textwrap
from pathlib import Path

from sot.backends.native import jit
from sot.backends.native.support import objects, scalars
from sot.backends.native.support.code import define
from sot.backends.native.support.emit import I64, PTR

ROOT = Path(__file__).parents[2]


class Arguments:
    """The arguments and constants of a builtin, as its body sees them."""

    def __init__(self, c, self_object, args):
        self.c, self.self_object, self.args = c, self_object, args

    def __getitem__(self, index):
        return self.c.wrap(objects.argument(self.c.b, self.args, index))

    def int(self, index):
        return self.c.wrap(scalars.unbox_int(self.c.b, self[index])[0])

    def constant(self, index):
        return objects.constant(self.c.b, self.self_object, index)


def builtin_unit(body, opt=jit.Opt.NONE):
    module = jit.new_module()
    with define(module, "entry", PTR, PTR, PTR, I64) as (c, (self_object, args, _)):
        result = body(c, Arguments(c, self_object, args))
        c.ret(objects.incref(c.b, objects.none(c.b)) if result is None else result)
    return jit.Unit(module, opt)


def builtin(body, constants=(), opt=jit.Opt.NONE):
    """Compile `body(code, arguments)`, which gives a new reference, or None for None."""
    return objects.make_builtin(jit.compile_unit(builtin_unit(body, opt)), "entry", constants)


def box(c, value):
    return scalars.box_python(c.b, c.wrap(value).to(I64), int)


def run_python(source, *options):
    """Run a program in a new interpreter, and give what it printed."""
    command = [sys.executable, *options, "-c", textwrap.dedent(source)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()
