"""Every primitive has a sample here, which each back end has to run as NumPy does."""

import operator

import numpy as np
import pytest

import sot
from sot import primitives as p
from sot.backends.native.lowering.function import lowering_of
from sot.backends.numpy import expressions, program
from sot.export.operations import rule
from sot.ir.graph import Graph, Node, Region, Value
from sot.ir.types import ArrayType, ScalarType
from sot.ir.verifier import InvalidGraph, verify
from sot.nn import functional
from sot.passes.pipeline import optimise
from sot.primitives import lowered
from tests.passes.harness import ALL_NATIVE, traced


def branches(x, k):
    return x + 1 if x[0, 0] > 2 else x - 1


def counts(x, k):
    for i in range(k[1] * 20):
        x[0, 0] += i
    return x


def halves(x, k):
    while x[0, 1] > 0.01:
        x /= 2
    return x


def leaves(x, k):
    if x[0, 0] > 100:
        raise ValueError
    return x + 1


def collects(x, k):
    rows = []
    for i in range(k[1] * 20):
        rows.append(x[0] * i)
    return rows[k[0]]


def triangle(n):
    return 0 if n <= 0 else int(n) + triangle(n - 1)


def chooses(x, k):
    chosen = x if x[0, 0] > 2 else x + 1
    return x * (chosen is x)


def writes(key, value):
    return lambda x, k: (operator.setitem(x, key(x, k), value(x, k)), x)[1]


SAMPLES = {
    p.If: branches,
    p.For: counts,
    p.Poll: counts,
    p.While: halves,
    p.Exit: leaves,
    p.Check: lambda x, k: x[k[0]] * 2,
    p.Unwrap: lambda x, k: x * float(x[0, 0]),
    p.Number: lambda x, k: x * (float(x[0, 0]) + 1),
    p.Same: chooses,
    p.Call: lambda x, k: np.linalg.pinv(x),
    p.Draw: lambda x, k: np.random.default_rng(1).normal(x),
    p.Gufunc: lambda x, k: np.linalg.eigvalsh(x),
    p.ObjectOp: collects,
    p.Invoke: lambda x, k: x * triangle(k[0]),
    p.Ufunc: lambda x, k: x * k[0],
    p.Cast: lambda x, k: x.astype(np.int8),
    p.Where: lambda x, k: np.where(x > 3, x, 0),
    p.Iota: lambda x, k: x + np.arange(4),
    p.Empty: lambda x, k: np.add(x, 1, out=np.empty((4, 4))),
    p.Zeros: lambda x, k: np.zeros((2, 3), order="F"),
    p.Literal: lambda x, k: x + np.array([1, 5, 2, 7]),
    p.Concatenate: lambda x, k: np.concatenate([x, x[:2] * 2]),
    p.Load: lambda x, k: x * x[1, 2],
    p.Store: writes(lambda x, k: (1, 2), lambda x, k: x.sum()),
    p.Assign: writes(lambda x, k: 1, lambda x, k: x[2]),
    p.Gather: lambda x, k: x[k],
    p.Scatter: writes(lambda x, k: k, lambda x, k: 7),
    p.Count: lambda x, k: x[x > 3],
    p.Compress: lambda x, k: x[x > 3],
    p.Place: writes(lambda x, k: x > 3, lambda x, k: x[x > 3][::-1]),
    p.Reduce: lambda x, k: x.max(axis=0, keepdims=True),
    p.Accumulate: lambda x, k: x.cumsum(axis=1),
    p.ArgMax: lambda x, k: x.argmax(axis=1),
    p.ArgMin: lambda x, k: x.argmin(axis=0),
    p.MatMul: lambda x, k: x @ x,
    p.Slice: lambda x, k: x[None, 1, ::-2] + 1,
    p.Transpose: lambda x, k: x.T + x,
    p.Broadcast: lambda x, k: np.broadcast_to(k, (2, 3)) + 1,
    p.Diagonal: lambda x, k: x.diagonal() + 1,
    p.Windows: lambda x, k: np.lib.stride_tricks.sliding_window_view(k, 2) + 1,
    p.Reshape: lambda x, k: x.reshape(2, 8) + 1,
    p.Part: lambda x, k: (x * 1j).imag + 1,
    p.Reinterpret: lambda x, k: x.view(np.int32) + 1,
    p.Conv2d: lambda x, k: functional.conv2d(x[None, None], x[None, None, :2, :2]),
    p.MaxPool2d: lambda x, k: functional.max_pool2d(x[None, None], 2),
    p.FilterGradient: lambda x, k: sot.grad(lambda w: functional.conv2d(x[None, None], w).sum())(x[None, None, :2, :2]),
    p.ArgMaxPool2d: lambda x, k: sot.grad(lambda x: functional.max_pool2d(x[None, None], 2).sum())(x),
    p.AvgPool2d: lambda x, k: functional.avg_pool2d(x[None, None], 2),
}
FAMILIES = {
    p.Intrinsic,
    p.NativeCall,
    *(p.Primitive, p.Control, p.Loop, p.Scalar, p.Elementwise, p.View, p.Creation, p.Access, p.Reduction, p.Search),
    *(p.Product, p.Stencil, p.CallOut),
}
each_primitive = pytest.mark.parametrize("primitive", SAMPLES, ids=lambda cls: cls.__name__)


def inputs():
    return np.arange(16.0).reshape(4, 4), np.array([2, 1, 3])


def test_every_primitive_has_a_sample():
    """Only Numba, which is optional, gives a `CompiledCall`. Its samples are in `tests/ops/test_numba.py`."""
    assert {getattr(p, name) for name in p.__all__} - FAMILIES == {*SAMPLES, p.CompiledCall}


@each_primitive
def test_the_sample_has_its_primitive(primitive):
    assert primitive in {type(node.op) for node in traced(SAMPLES[primitive], *inputs()).body.walk()}


@each_primitive
@pytest.mark.parametrize("backend", ["numpy", "native", "evaluate"])
def test_each_back_end_and_the_primitives_own_meaning_agree_with_numpy(primitive, backend, monkeypatch):
    if backend == "evaluate":
        monkeypatch.setattr(program, "spell", expressions.spell.dispatch(p.Primitive))
    function = SAMPLES[primitive]
    captured = sot.symbolic_translate(function, fullgraph=True, backend="native" if backend == "native" else "numpy")
    np.testing.assert_array_equal(captured(*inputs()), function(*inputs()), strict=True)


@each_primitive
def test_the_passes_leave_only_what_native_code_can_do(primitive):
    for node in optimise(traced(SAMPLES[primitive], *inputs()), ALL_NATIVE).body.walk():
        assert not isinstance(node.op, lowered.Fallback)
        assert isinstance(node.op, p.If | p.Loop) or lowering_of(type(node.op))


def test_the_exporter_has_a_rule_for_all_that_needs_no_python():
    """Its regions see to control flow, and its values to views."""
    missing = {cls for cls in SAMPLES if rule.dispatch(cls) is rule.dispatch(p.Primitive)}
    assert {cls for cls in missing if not issubclass(cls, p.Control | p.View | p.CallOut)} == {p.Same}


F8, MATRIX = np.dtype("f8"), ArrayType.dense("f8", (2, 3))


@pytest.mark.parametrize(
    ("op", "operands", "result"),
    [
        (p.Ufunc(np.add, (F8, F8)), [MATRIX], MATRIX),
        (p.Ufunc(np.less, (F8, F8)), [MATRIX, MATRIX], MATRIX),
        (p.Where(), [MATRIX] * 3, MATRIX),
        (p.Transpose((1, 0)), [MATRIX], MATRIX),
        (p.Reduce(np.add, (2,)), [MATRIX], MATRIX),
        (p.Reduce(np.add, (0,)), [ScalarType(F8)], MATRIX),
        (p.Gather(), [MATRIX, MATRIX], MATRIX),
        (p.MatMul(), [MATRIX, ArrayType.dense("f4", (3, 3))], MATRIX),
    ],
)
def test_a_type_rule_refuses_what_does_not_fit(op, operands, result):
    params, value = tuple(map(Value, operands)), Value(result)
    with pytest.raises(InvalidGraph, match="requires that"):
        verify(Graph("wrong", Region(params, [Node(op, params, (value,))], (value,))))
