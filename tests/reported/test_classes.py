"""A decorated class stays the class that it was, and its methods are translated."""

import abc
import collections
import copy
import dataclasses
import enum
import inspect
import pickle
import typing

import cloudpickle
import numpy as np
import pytest

import sot
from tests.reported.stories import outcome, story, thrice

X = np.arange(3.0)


@sot.symbolic_translate(backend="numpy")
class Grid:
    """Some cells."""

    def __init__(self, cells, scale=2.0):
        self.cells = cells * scale

    def total(self):
        return self.cells.sum(), sot.psdb.in_sot()

    @staticmethod
    def blank(size):
        return np.zeros(size), sot.psdb.in_sot()

    @classmethod
    def like(cls, cells):
        return cls(cells + 1), sot.psdb.in_sot()


def test_every_kind_of_method_is_translated():
    class Finer(Grid):
        pass

    before = sot.stats(Grid).calls
    made, was_traced = Finer.like(X)
    assert type(made) is Finer and isinstance(made, Grid) and was_traced
    assert made.total() == (12.0, True) and Grid.blank(2)[1] and made.blank(2)[1]
    assert sot.stats(Grid).calls == before + 4
    with pytest.raises(TypeError, match="symbolic_translate"):
        sot.stats(Finer)


def test_it_looks_like_the_plain_class():
    assert Grid.__wrapped__ is Grid and Grid.__doc__ == "Some cells."
    assert str(inspect.signature(Grid)) == "(cells, scale=2.0)"
    assert not hasattr(Grid(X), "__wrapped__") and not hasattr(Grid(X), "compile")
    assert pickle.loads(pickle.dumps(Grid)) is Grid
    for twin in (pickle.loads(pickle.dumps(Grid(X))), copy.deepcopy(Grid(X)), sot.explain(Grid, X).result):
        assert type(twin) is Grid and twin.total()[0] == 6


@story()
def test_inheritance_operators_and_use_from_a_trace(decorate):
    class Shape(abc.ABC):
        @abc.abstractmethod
        def area(self): ...

    @decorate
    class Square(Shape):
        __slots__ = ("side",)

        def __init__(self, side):
            super().__init__()
            self.side = side

        def area(self):
            return self.side**2

        def __add__(self, other):
            return type(self)(self.side + other.side)

        def __call__(self, factor):
            return self.doubled * factor

        def __getitem__(self, index):
            return self.side[index]

        def __len__(self):
            return len(self.side)

        def __enter__(self):
            return self.side

        def __exit__(self, *error):
            self.side = -self.side

        @property
        def doubled(self):
            return self.side * 2

    @decorate
    class Cube(Square):
        def area(self):
            return 6 * super().area()

    def use(x):
        both = Cube(x) + Square(x)
        with both as side:
            inside = side + 1
        return both.area(), both(3), both[1], len(both), bool(both), inside, isinstance(both, Square)

    return thrice(use, X), thrice(decorate(use), X), outcome(Square), outcome(Square(X).__getitem__, 7)


@story()
def test_classes_that_other_machinery_makes(decorate):
    @dataclasses.dataclass
    @decorate
    class Inner:
        x: object
        compile: bool

        def twice(self):
            return self.x * 2

    @decorate
    @dataclasses.dataclass(frozen=True, order=True)
    class Outer:
        x: float

    @decorate
    class Pair(typing.NamedTuple):
        x: object

        def twice(self):
            return self.x * 2

    @decorate
    class Gain(enum.Enum):
        LOW = 2

        def of(self, x):
            return x * self.value

    made = Inner(X, True).twice(), Pair(X).twice(), Gain(2).of(X), Outer(1.0) < Outer(2.0), {Outer(1.0): 1}[Outer(1.0)]
    return made, outcome(Inner, X), [each.name for each in Gain]


def test_specs_and_compile_concern_the_initialiser():
    @sot.symbolic_translate(input_spec=[sot.InputSpec([None], "float64")], backend="numpy")
    class Doubled:
        def __init__(self, x):
            self.x = x * 2

        def shifted(self, by):
            return self.x + by

    assert Doubled.compile() is Doubled and sot.stats(Doubled).translations == 1
    assert Doubled(X).x.tolist() == [0, 2, 4] and sot.stats(Doubled).translations == 1
    assert Doubled(X).shifted(1).tolist() == [1, 3, 5]
    assert cloudpickle.loads(cloudpickle.dumps(Doubled))(X).shifted(1).tolist() == [1, 3, 5]
    with pytest.raises(TypeError, match="float64"):
        sot.symbolic_translate(Doubled)(X.astype(int))


def test_a_method_keeps_its_own_decorator():
    @sot.symbolic_translate(fullgraph=True, backend="numpy")
    class Talker:
        @sot.symbolic_translate(backend="numpy")
        def loud(self):
            print(end="")
            return 1

        @sot.disable
        def plain(self):
            return sot.psdb.in_sot()

    assert Talker().loud() == 1 and not Talker().plain()


def test_a_disabled_class_is_still_a_class():
    @sot.disable
    class Probe:
        def look(self):
            return sot.psdb.in_sot()

    assert isinstance(Probe(), Probe)
    assert not sot.symbolic_translate(lambda: Probe().look(), backend="numpy")()


@pytest.mark.parametrize("cls", [np.float32, collections.Counter, sot.nn.ReLU])
def test_the_class_of_a_library_is_not_changed(cls):
    before = dict(vars(cls))
    make = sot.symbolic_translate(cls, backend="numpy")
    assert type(make()) is cls and sot.stats(make).calls == 1
    assert before.items() <= vars(cls).items() and "__wrapped__" not in vars(cls)
