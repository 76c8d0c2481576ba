"""Signatures in every spelling. Sources are written to files, so that no formatter mends their mistakes."""

import enum
import functools
import importlib.util
import itertools
import math
import sys
import typing
from typing import Annotated, Any, NamedTuple

import numpy as np
import pytest
from numpy.typing import NDArray

import sot
from sot import InputSpec, nn
from sot import annotations as a

HEADER = """from typing import *; import numpy as np, sot; from numpy.typing import NDArray; \
ran = []; ROWS = sot.InputSpec([-1, 3])
"""
INT, FLOAT, STR, ARRAY = a.ScalarType(int), a.ScalarType(float), a.ScalarType(str), a.ArrayType()
_serials = itertools.count()


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(source, *, postponed=False):
        path = tmp_path / f"declared{next(_serials)}.py"
        path.write_text("from __future__ import annotations; " * postponed + HEADER + source)
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, path.stem, module)
        spec.loader.exec_module(module)
        return module

    return load


ANNOTATED = "def f(x: NDArray[np.float32], n: tuple[int, str] | None, *rest: float) -> dict[str, list[np.ndarray]]: ..."
SPELLINGS = [
    ANNOTATED,
    "def f(a: 'NDArray[np.float32]', b: Optional[Tuple['int', str]], *c: float) -> 'Dict[str, List[np.ndarray]]': ...",
    """def f(x, n, *rest):
    # type: (NDArray[np.float32], Union[None, Tuple[int, str]], *float) -> Dict[str, List[np.ndarray]]
    '''# type: (int) -> int'''
    y = 1  # type: int
    def inner(z):
        # type: (str) -> str
        return z  # type: ignore[misc]
""",
    """@sot.symbolic_translate  # type: ignore
def f(
    x,  # type: NDArray[np.float32]
    n={"# type: int": (1, 2)},  # type: tuple[int, str] | None  # why
    *rest,  # type: float
):  # type: ignore[no-untyped-def]
    # type: (...) -> dict[str, list[np.ndarray]]
    pass
""",
    """class C:
    def method(self, x, n, *r):  # type: (NDArray[np.float32], tuple[int, str]|None, *float) -> dict[str, list[ndarray]]
        pass
f = C.method
""",
    f"class C:\n    {ANNOTATED.replace('f(', '__call__(this, ')}\nf = C()",
]


@pytest.mark.parametrize("postponed", [False, True])
@pytest.mark.parametrize("source", SPELLINGS)
def test_every_spelling_gives_one_signature(source, postponed, load):
    parameters = [a.ArrayType(np.dtype("float32")), a.OptionalType(a.TupleType((INT, STR))), FLOAT]
    assert a.get_signature(load(source, postponed=postponed).f) == (parameters, a.DictType(STR, a.ListType(ARRAY)))


def test_what_is_not_declared(load):
    module = load("def bare(x):\n    return x  # type: ignore\ndef partly(x, n: int): ...\n")
    for undeclared in (module.bare, lambda x: x, math.sin, np.exp, functools.partial(module.bare)):
        assert a.get_signature(undeclared) is None
    (x, n), returns = a.get_signature(module.partly)
    assert (x, x.is_inferred, n, returns) == (ARRAY, True, INT, None)
    assert a.get_signature(load("def f(x, y):\n    # type: (...) -> None\n    pass").f) == ([ARRAY] * 2, a.NoneType())


def test_postponed_specs_and_classes(load):
    source = """class P(NamedTuple):
    x: Annotated[np.ndarray, ROWS]
    next: P | None
def f(x: Annotated[np.ndarray, sot.InputSpec([None, -1], "int8", name="ids"), ran.append(1)], p: P): ...
"""
    module = load(source, postponed=True)
    x, p = a.get_signature(module.f).parameters
    assert x.spec == InputSpec([-1, -1], "int8", "ids")
    assert p.fields == (("x", a.ann_to_type(module.ROWS)), ("next", a.OptionalType(a.ClassType(module.P))))
    assert not module.ran


@pytest.mark.parametrize(
    ("comment", "text"),
    [
        ("# type: (ran.append(1)) -> int", "call"),
        ("# type: (int) -> List[ran.append(1)]", "call"),
        ("# type: ([ran.append(1) for _ in 'a']) -> int", "call"),
        ("# type: (Annotated[np.ndarray, sot.InputSpec([1])]) -> int", "call"),
        ("# type: (ran[0]) -> int", "no type arguments"),
        ("# type: (int) int", "'->'"),
        ("#type: (int) -> int", "must start with"),
        ("#  type : (int) -> int", "must start with"),
        ("# type: (int, int) -> int", "2 argument types.*1 parameters"),
        ("# type: () -> int", "0 argument types"),
        ("# type: (Nothing) -> int", "unknown name 'Nothing'"),
        ("# type: (np.nothing) -> int", "unknown name 'np.nothing'"),
        ("# type: int -> int", "parentheses"),
        ("# type: (int) ->", "cannot parse"),
        ("# type: (List[int) -> int", "cannot parse"),
        ("# type: (3) -> int", "unknown type"),
    ],
)
def test_a_bad_comment_gets_its_file_and_line(comment, text, load):
    module = load(f"\ndef f(x):\n    {comment}\n    return x\n")
    with pytest.raises(a.AnnotationError, match=text) as caught:
        a.get_signature(module.f)
    assert str(caught.value).startswith(f"{module.__file__}:4: ")
    assert not module.ran
    assert sot.symbolic_translate(module.f)(1) == 1


def test_an_arguments_own_comment_has_its_own_line(load):
    start = "def f(x,  # type: Nothing\n      y,  # type: int\n):\n"
    with pytest.raises(a.AnnotationError, match=":2: unknown name"):
        a.get_signature(load(f"{start}    # type: (...) -> int\n    pass").f)
    with pytest.raises(a.AnnotationError, match=r":3: .*\(\.\.\.\) -> R"):
        a.get_signature(load(f"{start}    pass").f)


class Colour(enum.Enum):
    RED, BLUE = 1, 2


class Mixed(enum.Enum):
    ONE, TWO = 1, "two"


class Point(NamedTuple):
    x: float


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        (np.ndarray, ARRAY),
        (NDArray, ARRAY),
        (NDArray[np.floating], ARRAY),
        (NDArray[np.float64], a.ArrayType(np.dtype(float))),
        (Annotated[NDArray[np.int8], "note", InputSpec([None], "int8")], a.ArrayType(np.dtype("int8"), (-1,))),
        (Annotated[int, "note"], INT),
        (np.float32, a.ScalarType(np.float32)),
        (None, a.NoneType()),
        (Any, a.AnyType()),
        (complex | int | float, a.NumberType()),
        (int | None | float | complex, a.OptionalType(a.NumberType())),
        (str | int, a.UnionType(frozenset({INT, STR}))),
        (tuple[()], a.TupleType(())),
        (tuple[int, ...], a.TupleType((INT,), repeats=True)),
        (list, a.ListType(a.AnyType())),
        (Colour, a.EnumType(Colour, INT)),
        (Point, a.NamedTupleType(Point, (("x", FLOAT),))),
        (nn.Linear, a.ClassType(nn.Linear)),
        ("list[int]", a.ListType(INT)),
    ],
)
def test_types(annotation, expected):
    assert a.ann_to_type(annotation) == a.try_ann_to_type(annotation) == expected
    assert hash(a.ann_to_type(annotation)) == hash(expected)


def test_a_declared_dtype_differs_from_none():
    assert a.ann_to_type(NDArray[np.float64]) != ARRAY


@pytest.mark.parametrize(
    "annotation",
    [3, len, Mixed, "Nothing", typing.Callable[[], int], dict[int], Annotated[NDArray[np.int8], InputSpec([1])]],
)
def test_what_is_no_type(annotation):
    assert a.try_ann_to_type(annotation) is None
    with pytest.raises(a.AnnotationError, match=r"^model\.py:7: "):
        a.ann_to_type(annotation, a.Place("model.py", 7))


def test_the_steps():
    source = "def f(x,  # type: int\n      y,  # type: Point\n):\n    # type: (...) -> (str, float)\n    pass"
    line = a.get_type_line(source)
    assert line == "# type: (int, Point) -> (str, float)"
    assert a.split_type_line(line) == ("(int, Point)", "(str, float)")
    assert a.parse_type_line(line, globals()) == ([INT, a.ann_to_type(Point)], a.TupleType((STR, FLOAT)))
    assert a.get_type_line("def f(x):  # type: ignore\n    pass") is None


def test_questions_about_callables(load):
    module = load("def f(x, y: int): ...\ndef star(*args): ...\ndef commented(x):\n    # type: (int) -> int\n    pass")
    layer = nn.ReLU()
    assert a.try_real_annotations(module.f) == ([ARRAY, INT], None)
    assert a.try_real_annotations(module.commented) is None
    assert [a.is_vararg(each) for each in (module.star, module.f, print, layer)] == [True, False, False, False]
    kinds = (module.f, layer.forward, sot.symbolic_translate(module.f), len, layer, Point)
    assert list(map(a.is_function_or_method, kinds)) == [True] * 3 + [False] * 3
    assert a.get_param_names(module.f, 2) == ["x", "y"]
    assert a.get_param_names(layer, 1) == ["input"]
    assert a.get_param_names(np.add, 2) == a.get_param_names(module.star, 2) == ["0", "1"]
    for fine in (module.f, layer.forward, len):
        a.check_fn(fine)
    for wrong in (Point, lambda: 0):
        with pytest.raises(a.AnnotationError, match=r"test_signatures\.py:\d+: expected a single function"):
            a.check_fn(wrong)
