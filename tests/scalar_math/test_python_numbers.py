"""Every rule for Python's numbers against CPython: equal results, failure where it raises, no flags."""

import itertools
import math
import operator
import random
import sys

import numpy as np
import pytest

from sot.backends.native.lanes import Flags
from sot.ops import numbers
from sot.ops.scalar_math.python.rules import RULES, TOWER
from sot.ops.scalar_math.value import everywhere
from tests.scalar_math.harness import OLD_CPU, Loop, compiled

FUNCTIONS = list(dict.fromkeys(function for function, _ in RULES))
SIZES = [0.0, 1.0, 0.5, 2.5, 3.0, 709.5, 1e3, 2.0**53, 2.0**63, 1e200, sys.float_info.max, 5e-324, math.inf]
PARTS = [0.0, -0.0, -2.5, 1e308, math.inf, math.nan]
SPECIAL = {
    bool: [False, True],
    int: [0, 1, -1, 2, -7, 62, 63, 64, 2**31, 3037000500, 2**53 + 1, 3037000499**2 - 1, 2**63 - 1, -(2**63)],
    float: [*SIZES, *(-size for size in SIZES), math.nan],
    complex: [complex(*parts) for parts in itertools.product(PARTS, PARTS)] + [complex(2**53), 1.7e308 + 1.7e308j],
}


def ordinary(type_, draw):
    if type_ is complex:
        return complex(draw.gauss(0, 2), draw.gauss(0, 2))
    return {bool: draw.random() < 0.5, int: draw.randint(-3, 12), float: draw.gauss(0, 2)}[type_]


def in_cpython(function, operands, result_type):
    """The result, or None where native code must fail."""
    if function in (operator.pow, operator.lshift) and result_type is int and operands[1] > 200:
        operands = (operands[0], 200 + operands[1] % 2)  # As far out of range, but quick to compute.
    try:
        result = function(*operands)
    except (ArithmeticError, ValueError):
        return None
    fits = type(result) is result_type and (result_type is not int or -(2**63) <= result < 2**63)
    return result if fits else None


def loop_for(function, types, constant=None, **options):
    def emit(*values):
        if constant is not None:
            values = (values[0], values[0].lanes.constant(constant, values[1].dtype))
        result, failed = numbers.apply(function, values)
        assert (failed is not None) == numbers.can_fail(function, types)
        return result, everywhere(result, False) if failed is None else failed

    return Loop(emit, [numbers.DTYPES[type_] for type_ in types], count=1, **options)


def check(loop, function, types, special, usual):
    rows = special + usual
    (results, failures), flags = loop(*zip(*rows, strict=True))
    result_type = numbers.result_type(function, types)
    for number, (row, got, failed) in enumerate(zip(rows, results.tolist(), failures, strict=True)):
        want = in_cpython(function, row, result_type)
        if not failed:
            assert repr(got) == repr(want), row
        elif number >= len(special) and not (function is operator.pow and types[0] is complex and row[1] < 0):
            assert want is None, f"{row} fails needlessly"
        assert not flags[number] or (loop.flags is Flags.IGNORED and numbers.can_flag(function, types)), row


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_results_are_cpythons(function):
    candidates = [types for count in (1, 2) for types in itertools.product(TOWER, repeat=count)]
    supported = [types for types in candidates if numbers.result_type(function, types)]
    loops = [(types, loop_for(function, types)) for types in supported]
    loops += [(t, loop_for(function, t, flags=Flags.IGNORED)) for t in supported if (function, t) in RULES]
    compiled(loop for _, loop in loops)
    draw = random.Random(0)
    for types, loop in loops:
        special = list(itertools.product(*(SPECIAL[type_] for type_ in types)))
        check(loop, function, types, special, [[ordinary(t, draw) for t in types] for _ in range(200)])


@pytest.mark.parametrize("type_", [int, float])
@pytest.mark.parametrize("name", ["add", "mul", "truediv", "floordiv", "mod", "lt", "pow"])
def test_constant_operands_take_short_cuts_to_the_same_results(name, type_):
    function, types = getattr(operator, name), (type_, type_)
    constants = [0, -1, 2, 3, 8, -5] if type_ is int else [0.0, -1.0, 0.5, 2.0, 3.0, -1.5, 6.0, 1e308, math.inf]
    draw = random.Random(1)
    loops = compiled(loop_for(function, types, constant) for constant in constants)
    for constant, loop in zip(constants, loops, strict=True):
        # A square that pow rounds the other way is about one in a thousand.
        count = 5000 if (name, type_) == ("pow", float) else 50
        usual = [(ordinary(type_, draw), constant) for _ in range(count)]
        check(loop, function, types, [(x, constant) for x in SPECIAL[type_]], usual)


def test_remainders_and_powers_without_fused_multiply_add():
    types, functions = (float, float), [operator.mod, operator.floordiv, operator.pow]
    special = list(itertools.product(SPECIAL[float], repeat=2))
    for function, loop in zip(functions, compiled(loop_for(f, types, cpu=OLD_CPU) for f in functions), strict=True):
        check(loop, function, types, special, [])


def test_a_flag_that_numpy_raised_earlier_survives():
    def emit(x):
        x.lanes.signal("overflow", x > 0)
        return numbers.apply(operator.mul, (x, x))[0]

    (loop,) = compiled([Loop(emit, [np.float64], count=1)])
    (squares,), flags = loop([1e300, -1e300])
    assert squares.tolist() == [math.inf, math.inf]
    assert flags.astype(bool).tolist() == [True, False]


@pytest.mark.parametrize(
    ("function", "types", "expected"),
    [
        (operator.iadd, (bool, bool), int),
        (operator.ior, (bool, bool), bool),
        (pow, (int, int), int),
        (operator.truediv, (int, int), float),
        (operator.mul, (int, complex), complex),
        (math.floor, (float,), int),
        (operator.lt, (complex, float), None),
        (operator.and_, (float, int), None),
        (operator.invert, (bool,), None),
        (max, (int, float), None),
        (math.sqrt, (complex,), None),
        (operator.add, (str, str), None),
        (len, (int,), None),
    ],
)
def test_result_types(function, types, expected):
    assert numbers.result_type(function, types) is expected
