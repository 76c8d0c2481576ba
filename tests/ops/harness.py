"""Runs a line of NumPy twice, for real and as a graph built through `sot.ops.api`, and compares everything."""

import ast
import enum
import functools
import operator
import os
import warnings
from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.special

from sot import primitives as p
from sot.backends import numpy as numpy_backend
from sot.ir.builder import Builder
from sot.ir.errors import Unsupported, WouldRaise
from sot.ir.graph import Graph, Location, Outcome, SideExit, Snapshot, Value, as_operand
from sot.ir.operands import is_array
from sot.ir.sizes import SIZE_MAX, Condition, Expr
from sot.ir.types import INT, OBJECT, ArrayType, scalar_type_of
from sot.ir.verifier import verify
from sot.ops import api
from sot.ops.arguments import Opaque, leaves, map_leaves
from tests.ops.guesses import asker_now, asker_of, is_a_known_guess

LIBRARIES = {"np": np, "scipy": scipy, "operator": operator}
EXHAUSTIVE = os.environ.get("SOT_TEST_ALL") == "1"
TOLERANCE = {2: 4e-3, 4: 2e-5, 8: 1e-12}
OPERATORS = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv"},
    **{ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor", ast.USub: "neg", ast.UAdd: "pos"},
    **{ast.Invert: "invert", ast.Not: "not_", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"},
    **{ast.Eq: "eq", ast.NotEq: "ne"},
}


class Sizes(enum.Enum):
    """How much the builder knows about sizes and scalars."""

    CONSTANT = enum.auto()
    GUARDED = enum.auto()  # Symbols whose values on this call are known, as for a function's arguments.
    UNKNOWN = enum.auto()  # Symbols that no guard can check, as inside a loop.


class Fate(enum.Enum):
    PRIMITIVES = enum.auto()
    CALL_OUT = enum.auto()
    LEFT = enum.auto()  # Left to CPython, while building or by a side exit.
    UNSUPPORTED = enum.auto()
    GUARDED_OUT = enum.auto()


def is_traced(x):
    return isinstance(x, Value | Expr | Condition | Opaque)


class Tracer:
    """The least front end that can drive the operations: straight-line code, read from its syntax tree."""

    def __init__(self, inputs, sizes, precise=False):
        self.b = Builder(self, optimistic=sizes is not Sizes.UNKNOWN, precise=precise)
        self.sizes, self.readers, self.pinned, self.statement = sizes, {}, [], 0
        self.layouts = {}
        self.names = {name: self.admit(name, value) for name, value in inputs.items()}

    def location(self):
        return Location("<case>", 1, "case", {})

    def snapshot(self, may_be_earlier=False):
        return Snapshot((), (self.statement, asker_now()))

    def guard(self, condition):
        assert self.b.hint(condition) is True

    def pin(self, value):
        self.pinned.append(value)

    def note_name(self, name, size):
        self.b.hints[name] = self.b.hint(size)

    def symbol(self, value, read, example):
        self.readers[value] = read
        if self.sizes is not Sizes.UNKNOWN and scalar_type_of(example):
            self.b.hints[value] = example
        return as_operand(value)

    def admit(self, name, example):
        read = operator.itemgetter(name)
        if api.is_opaque_class(type(example)):
            return Opaque(self.symbol(Value(OBJECT), read, None), example)
        if not isinstance(example, np.ndarray):
            declared = scalar_type_of(example)
            is_constant = declared is None or (self.sizes is Sizes.CONSTANT and declared.python in (int, bool))
            return example if is_constant else self.symbol(Value(declared), read, example)
        strides = tuple(stride // example.itemsize for stride in example.strides)
        declared = ArrayType(example.dtype, example.shape, strides, example.flags.writeable)
        if self.sizes is not Sizes.CONSTANT:
            shape = tuple(
                size
                if size == 1 and self.sizes is Sizes.UNKNOWN
                else self.symbol(Value(INT, 0, SIZE_MAX), lambda given, n=n: given[name].shape[n], size)
                for n, size in enumerate(example.shape)
            )
            if (order := declared.dense_order()) is not None:
                strides = ArrayType.dense(example.dtype, shape, order).strides
            elif self.sizes is Sizes.GUARDED:
                strides = tuple(
                    self.symbol(Value(INT), lambda given, n=n: given[name].strides[n] // given[name].itemsize, stride)
                    for n, stride in enumerate(strides)
                )
            declared = ArrayType(example.dtype, shape, strides, declared.writeable)
        self.layouts[name] = declared
        return self.symbol(Value(declared), read, None)

    def apply(self, function, *args, **kwargs):
        everything = list(leaves([args, kwargs]))
        is_python = getattr(function, "__module__", None) in ("_operator", "builtins")
        if function is operator.getitem and isinstance(args[0], tuple | list):
            return args[0][args[1]]
        if function is operator.getitem and api.is_index_helper(args[0]):
            return api.call(self.b, function, args, kwargs)
        if (is_python or api.is_foldable(function)) and not any(isinstance(x, Value | Opaque) for x in everything):
            return function(*args, **kwargs)
        assert is_python or api.is_api(function), function
        return api.call(self.b, function, args, kwargs)

    def evaluate(self, node):
        each = self.evaluate
        match node:
            case None:
                return None
            case ast.Constant():
                return node.value
            case ast.Name():
                return self.names[node.id] if node.id in self.names else eval(node.id, dict(LIBRARIES))
            case ast.Tuple() | ast.List():
                return (tuple if isinstance(node, ast.Tuple) else list)(map(each, node.elts))
            case ast.Slice():
                return slice(each(node.lower), each(node.upper), each(node.step))
            case ast.UnaryOp():
                return self.apply(getattr(operator, OPERATORS[type(node.op)]), each(node.operand))
            case ast.BinOp():
                return self.apply(getattr(operator, OPERATORS[type(node.op)]), each(node.left), each(node.right))
            case ast.Compare(ops=[ast.In()]):
                return self.apply(operator.contains, each(node.comparators[0]), each(node.left))
            case ast.Compare():
                function = getattr(operator, OPERATORS[type(node.ops[0])])
                return self.apply(function, each(node.left), each(node.comparators[0]))
            case ast.Subscript():
                return self.apply(operator.getitem, each(node.value), each(node.slice))
            case ast.Attribute():
                owner = each(node.value)
                if not is_traced(owner):
                    return getattr(owner, node.attr)
                if api.has_method(owner, node.attr):
                    return functools.partial(api.call_method, self.b, owner, node.attr)
                return api.attribute(self.b, owner, node.attr)
            case ast.Call():
                function, args = each(node.func), list(map(each, node.args))
                kwargs = {keyword.arg: each(keyword.value) for keyword in node.keywords}
                if isinstance(function, functools.partial):
                    return function(args, kwargs)
                return self.apply(function, *args, **kwargs)
        raise NotImplementedError(ast.dump(node))

    def execute(self, node):
        if isinstance(node, ast.Expr):
            return self.evaluate(node.value)
        target, value = node.targets[0] if isinstance(node, ast.Assign) else node.target, self.evaluate(node.value)
        if isinstance(node, ast.AugAssign):
            function = getattr(operator, "i" + OPERATORS[type(node.op)].rstrip("_"))
            value = self.apply(function, self.evaluate(target), value)
        if isinstance(target, ast.Name):
            self.names[target.id] = value
        else:
            self.apply(operator.setitem, self.evaluate(target.value), self.evaluate(target.slice), value)
        return None


@dataclass
class Observed:
    inputs: dict
    result: object = None
    error: BaseException | None = None
    warned: frozenset = frozenset()


def kind_of(warning):
    """What the promise keeps of a warning. A fused kernel may blame another operation for a floating-point fault."""
    fault, found, _ = str(warning.message).partition(" encountered in ")
    return fault if found else warning.category.__name__


def observe(action, inputs):
    seen = Observed(inputs)
    np.random.seed(5)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            seen.result = action(inputs)
        except Exception as error:
            seen.error = error
    seen.warned = frozenset(map(kind_of, caught))
    return seen


def run_plain(source, inputs):
    *statements, last = ast.parse(source).body
    scope = LIBRARIES | inputs
    if not isinstance(last, ast.Expr):
        return exec(source, scope)
    exec(compile(ast.Module(statements, []), "<case>", "exec"), scope)
    return eval(compile(ast.Expression(last.value), "<case>", "eval"), scope)


def assert_same_values(have, want, exact=False):
    have, want = np.asarray(have), np.asarray(want)
    if want.dtype.kind == "b":  # A copy keeps bytes other than 0 and 1.
        np.testing.assert_array_equal(have.view(np.uint8), want.view(np.uint8))
    elif want.dtype.kind not in "fc":
        np.testing.assert_array_equal(have, want)
    elif exact:
        np.testing.assert_array_equal(have, want)
        numbers = ~np.isnan(want)
        np.testing.assert_array_equal(np.signbit(have.real[numbers]), np.signbit(want.real[numbers]))
    else:
        tolerance = TOLERANCE[want.real.itemsize]
        with np.errstate(all="ignore"):
            largest = float(np.abs(want[np.isfinite(want)]).max(initial=1))
            np.testing.assert_allclose(have, want, tolerance, tolerance * min(largest, 1e3))
        if want.dtype.kind == "f":
            zeros = (have == 0) & (want == 0)
            np.testing.assert_array_equal(np.signbit(have[zeros]), np.signbit(want[zeros]), "signs of zeros")


def bits_of(array):
    """The elements' bytes. All NaNs count as one, since the CPU's choice among them depends on the operands' order."""
    if array.dtype.kind == "c":
        return bits_of(array.real) + bits_of(array.imag)
    return (np.where(np.isnan(array), np.nan, array) if array.dtype.kind == "f" else array).tobytes()


def moving_strides(array):
    return [stride for size, stride in zip(array.shape, array.strides, strict=True) if size > 1 and array.size]


def has_type(array, declared):
    wanted = [step * array.itemsize for size, step in zip(array.shape, declared.strides, strict=True) if size > 1]
    has_layout = array.shape == declared.shape and (not array.size or moving_strides(array) == wanted)
    return has_layout and array.dtype == declared.dtype


def relations(seen):
    """Which results are, or share memory with, which inputs and other results."""
    results = [x for x in leaves(seen.result) if isinstance(x, np.ndarray) and x.size]
    arrays = [x for x in seen.inputs.values() if isinstance(x, np.ndarray)] + results
    return [(x is y, np.shares_memory(x, y)) for x in results for y in arrays]


def assert_same(have, want, *, exact, layout=True):
    """`layout`: True compares strides, False only the order of the axes, and None neither."""
    assert type(have) is type(want), f"{type(have)} is not {type(want)}"
    if isinstance(want, tuple | list):
        for pair in zip(have, want, strict=True):
            assert_same(*pair, exact=exact, layout=layout)
    elif isinstance(want, np.ndarray):
        assert (have.dtype, have.shape) == (want.dtype, want.shape), (have.dtype, have.shape, want.dtype, want.shape)
        if not layout:  # A call-out's result that has gaps is copied, so only the order of its axes is kept.
            have, want = have.copy("K"), want.copy("K")
        assert layout is None or moving_strides(have) == moving_strides(want), (
            f"strides {have.strides}, not {want.strides}"
        )
        assert have.flags.writeable == want.flags.writeable or not want.size, "writeable"
        assert_same_values(have, want, exact)
    elif scalar_type_of(want):
        assert_same_values(have, want, exact)
    elif isinstance(want, np.random.Generator | np.random.RandomState):
        assert have.random() == want.random()
    elif api.is_opaque_class(type(want)):
        assert_same_values(have.toarray(), want.toarray())
    else:
        assert have == want


class Case:
    """A graph built for one set of inputs, which can then be compared with NumPy on any that pass its guards."""

    def __init__(self, source, inputs, sizes=Sizes.CONSTANT, compile_graph=numpy_backend.compile_graph):
        self.source, self.tracer, self.fate = source, Tracer(inputs, sizes), None
        b = self.tracer.b
        try:
            for self.tracer.statement, statement in enumerate(ast.parse(source).body):
                self.result = self.tracer.execute(statement)
        except (WouldRaise, Unsupported) as error:
            self.fate, self.asker = Fate.LEFT if isinstance(error, WouldRaise) else Fate.UNSUPPORTED, asker_of(error)
            return
        b.region.params = tuple(self.tracer.readers)
        results = [x.value if isinstance(x, Opaque) else x for x in leaves(self.result) if is_traced(x)]
        declared = [x.type for x in results if is_array(x)]
        self.result_count = len(results)
        b.region.results = (*results, *(size for each in declared for size in each.shape + each.strides))
        self.graph = Graph("case", b.region, tuple(b.guarded))
        self.has_call = any(isinstance(node.op, p.CallOut) for node in b.region.nodes)
        verify(self.graph)
        self.run = compile_graph(self.graph)

    def accepts(self, inputs):
        tracer = self.tracer
        values = {symbol: read(inputs) for symbol, read in tracer.readers.items()}
        probe = Builder(tracer)
        probe.hints = values
        return (
            all(map(probe.hint, tracer.b.guarded))
            and all(values[symbol] == tracer.b.hints[symbol] for symbol in tracer.pinned)
            and all(has_type(inputs[name], declared.map_sizes(probe.hint)) for name, declared in tracer.layouts.items())
        )

    def call(self, inputs):
        returned = self.run(*(read(inputs) for read in self.tracer.readers.values()))
        sizes = iter(returned[self.result_count :])
        for operand, value in zip(self.graph.body.results, returned, strict=True):
            if is_array(operand):
                declared = operand.type.map_sizes(lambda _: next(sizes))
                assert has_type(value, declared), f"{value.shape} @ {value.strides} is not {declared}"
        values = iter(returned)
        return map_leaves(self.result, lambda x: next(values) if is_traced(x) else x)

    def assert_may_leave(self, asker, make_inputs):
        is_warranted = is_a_known_guess(asker, make_inputs()) or numpy_objects(self.source, make_inputs)
        assert is_warranted, f"`{asker}` leaves to CPython what NumPy does without an error or a warning"

    def compare(self, make_inputs, *, exact=False):
        """Fails where the graph and NumPy differ. Otherwise says what became of the case."""
        if not self.accepts(make_inputs()):
            return Fate.GUARDED_OUT
        if self.fate:
            if self.fate is Fate.LEFT:
                self.assert_may_leave(self.asker, make_inputs)
            return self.fate
        have = observe(self.call, make_inputs())
        if isinstance(have.error, SideExit):
            statement, asker = have.error.state
            if have.error.outcome is Outcome.NOT_RUN and statement == 0:
                assert_same(list(have.inputs.values()), list(make_inputs().values()), exact=True)
            self.assert_may_leave(asker, make_inputs)
            return Fate.LEFT
        if have.error:
            raise have.error
        want = observe(functools.partial(run_plain, self.source), make_inputs())
        assert want.error is None, f"NumPy raises {want.error!r}"
        # NumPy's choice of order is not followed through an empty input, or a symbolic size that happens to be 1.
        free = {0} if self.tracer.sizes is Sizes.CONSTANT else {0, 1}
        is_free = any(free & set(x.shape) for x in want.inputs.values() if isinstance(x, np.ndarray))
        assert_same(have.result, want.result, exact=exact, layout=None if is_free else not self.has_call)
        assert_same(list(have.inputs.values()), list(want.inputs.values()), exact=exact)
        assert relations(have) == relations(want), "aliasing"
        if any(
            isinstance(node.op, p.MatMul) for node in self.graph.body.nodes
        ):  # Whether BLAS leaves a flag varies with layout.
            have.warned |= want.warned & {"overflow", "invalid value"}
        assert have.warned == want.warned, (have.warned, want.warned)
        return Fate.CALL_OUT if self.has_call else Fate.PRIMITIVES


def numpy_objects(source, make_inputs):
    """Whether NumPy raises or warns."""
    seen = observe(functools.partial(run_plain, source), make_inputs())
    return bool(seen.error or seen.warned)
