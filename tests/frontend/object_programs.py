"""Random programs in which objects, containers, generators and handlers meet branches and loops on data.

`python -m tests.frontend.object_programs FIRST LAST` runs a range of seeds.
"""

import random
import sys
import textwrap

import numpy as np

import sot
from tests.frontend.differential import Box, observe

PRELUDE = """
def evens(x, log):
    for n, v in enumerate(x):
        if v % 2 == 0:
            yield int(v) + n
    log.append("done")

def pick(c, first, second):
    if c:
        return first
    second.value = 3
    return second

def bump(box, by):
    box.value = box.value + by
    if box.value > 12:
        raise KeyError(by)
    return box.value

class Scope:
    def __init__(self, log):
        self.log = log
    def __enter__(self):
        self.log.append("in")
    def __exit__(self, cls, error, traceback):
        self.log.append(cls is None)
        return cls is ZeroDivisionError
"""
NUMBERS = ("a", "b", "n", "1", "2.5", "int(x[1])", "x[0]", "p.value", "q.value", "len(l)", "d['k']", "t[0]", "x[a % 5]")
RARE_NUMBERS = (
    "l[-1]",
    "d.get('m', 0)",
    "bump(p, 2)",
    "next(g, -1)",
    "sum(l)",
    "len(d)",
    "6 // a",
    "max(a, b)",
    "w[0]",
)
CONDITIONS = ("{0} > {1}", "x[2] > 1", "p is q", "o is None", "'m' in d", "l", "{0} % 2 == 0", "l is m", "o", "w is x")
STATEMENTS = (
    *(
        "a = {0}",
        "b = {0} + {1}",
        "a += 1",
        "a, b = b, a",
        "o = None",
        "o = {0}",
        "o = 'text'",
        "o = p",
        "o = ({0}, l)",
    ),
    *("p = Box({0})", "q = p", "p, q = q, p", "p.value = {0}", "q.value += 1", "p = pick({c}, p, q)", "q.extra = o"),
    *("l.append({0})", "l = [{0}]", "m = l", "l, m = m, l", "l[0] = {0}", "b = l.pop()", "l = l + [1]", "m += [b]"),
    *("d['k'] = {0}", "d['m'] = {0}", "d.pop('m', None)", "d = {{'k': {0}}}", "t = ({0}, {1})", "t = t + (1,)"),
    *("x[3] = {0}", "w = x", "w = w + 1", "w[0] += 1", "w = w[::-1]", "print({0})", "log.append(o)", "log.append(p)"),
    *("g = evens(x, log)", "g = iter(x)", "l = [v + a for v in x if v > {0}]", "a = (lambda: b)()", "del o"),
)


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def fill(self, template):
        numbers = [self.random.choice(RARE_NUMBERS if self.random.random() < 0.2 else NUMBERS) for _ in range(4)]
        return template.format(*numbers, c=self.random.choice(CONDITIONS).format(*numbers[2:]))

    def block(self, depth, in_loop):
        lines = (self.statement(depth, in_loop) for _ in range(self.random.randint(1, 3 if depth else 5)))
        return textwrap.indent("\n".join(lines), "    ")

    def statement(self, depth, in_loop):
        choose = self.random.choice
        if depth > 2 or self.random.random() < 0.6:
            return self.fill(choose(STATEMENTS))
        inner, body = self.block(depth + 1, in_loop), self.block(depth + 1, True)
        leave = choose(["break", "continue"] * in_loop + ["return a, o, p, l"])
        return choose(
            [
                f"{self.fill('if {c}:')}\n{inner}",
                f"{self.fill('if {c}:')}\n{inner}\nelse:\n{self.block(depth + 1, in_loop)}",
                f"{self.fill('if {c}:')}\n{inner}\n    {leave}",
                f"for {choose(['i in range(n)', 'b in x', 'i in range(int(x[4]))', 'b in g', 'i in (1, 2)'])}:\n{body}",
                f"i{depth} = 0\nwhile i{depth} < x[4] < 9:\n    i{depth} += 1\n{body}",
                f"try:\n{inner}\nexcept (KeyError, IndexError):\n{self.block(depth + 1, in_loop)}",
                f"try:\n{inner}\nfinally:\n    log.append(a)",
                f"with Scope(log):\n{inner}",
            ]
        )

    def program(self):
        opening = "    a, b, o, q, m, t, w, g = 1, 0, None, Box(2), [5], (0,), x + 1, iter((4, 7))"
        closing = "    return a, b, p, q, l, m, d, t, w, next(g, None)"
        return "\n".join([PRELUDE, "def f(x, n, p, l, d, log):", opening, self.block(0, False), closing])


def check(seed, backend="numpy"):
    """Gives whether anything was captured."""
    source, namespace = Writer(seed).program(), {"Box": Box, "__name__": "program"}
    exec(source, namespace)
    translated, rng = sot.symbolic_translate(namespace["f"], backend=backend), np.random.default_rng(seed)
    for n in (10, 0, 11, 2):
        args = rng.integers(0, 5, 5), n, Box(1), [3, 4], {"k": 1}, []
        assert observe(translated, args) == observe(namespace["f"], args), (
            f"seed {seed}, n={n}\n{source[len(PRELUDE) :]}"
        )
    return sot.stats(translated).translations > 0


if __name__ == "__main__":
    for each in range(int(sys.argv[1]), int(sys.argv[2])):
        try:
            check(each)
        except AssertionError as error:
            print(error, end="\n\n", flush=True)
