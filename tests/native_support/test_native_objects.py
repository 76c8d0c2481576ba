import gc
import sys
import weakref

import numpy as np
import pytest
import scipy.special

from sot.backends.native import jit
from sot.backends.native.assembler import PTR, Field, integer
from sot.backends.native.lanes import Lanes
from sot.backends.native.support import layout, objects, scalars, selftest, ufuncs
from tests.native_support.harness import box, builtin, builtin_unit, new_tuple

F8 = np.dtype(np.float64)


class Thing:
    pass


def test_layouts_are_as_assumed():
    assert selftest.layout_problem() is None


@pytest.mark.parametrize("name", ["ARRAY_BASE", "ARRAY_HANDLER", "DESCR_TYPE_NUMBER", "UFUNC_LOOP_COUNT"])
def test_a_moved_field_is_noticed(monkeypatch, name):
    field = getattr(layout, name)
    monkeypatch.setattr(layout, name, Field(field.offset - 8, field.type))
    assert "lays out" in selftest.layout_problem.__wrapped__()


def test_builtin_keeps_its_code_and_constants_until_it_dies():
    thing = Thing()
    library = jit.compile_unit(builtin_unit(lambda c, a: objects.incref(c, a.constant(1))))
    function = objects.make_builtin(library, "entry", [0, thing], name="fetch")
    thing.cycle = function
    references = weakref.ref(thing), weakref.ref(library)
    del thing, library
    gc.collect()
    assert function.__name__ == "fetch"
    assert function() is references[0]()
    del function
    gc.collect()
    assert [reference() for reference in references] == [None, None]


@pytest.mark.parametrize("dtype", [np.dtype(char) for char in "?bBhHiIlLqQefdFD"], ids=lambda dtype: dtype.char)
def test_numpy_scalars_round_trip(dtype):
    copy = builtin(
        lambda c, a: scalars.box_numpy(c, (a[0] + layout.SCALAR_VALUE).load(integer(8 * dtype.itemsize), 1), dtype)
    )
    for value in np.array([0, 1, -77]).astype(dtype) * dtype.type(1 + 2j if dtype.kind == "c" else 1):
        assert (type(copy(value)), copy(value).tobytes()) == (dtype.type, value.tobytes())


@pytest.mark.parametrize("value", [True, False, -0.0, 2.5, 1 - 3j])
def test_python_scalars_are_boxed(value):
    make = builtin(lambda c, a: scalars.box_python(c, Lanes(c).constant(value, type(value)).raw, type(value)))
    assert repr(make()) == repr(value)


def test_ints_say_whether_they_fit():
    unbox = builtin(lambda c, a: new_tuple(c, [box(c, x) for x in scalars.unbox_int(c, a[0])]))
    for value in (0, -1, 2**63 - 1, -(2**63)):
        assert unbox(value) == (value, 1)
    assert [unbox(value)[1] for value in (2**63, -(2**63) - 1)] == [0, 0]


def test_calls_pass_results_and_exceptions():
    call, text = builtin(lambda c, a: objects.call_object(c, a[0], [a[1], a[2]])), "".join(["f", "f"])
    before = sys.getrefcount(text)
    assert call(int, text, 16) == 255
    with pytest.raises(ValueError, match="invalid literal"):
        call(int, text, 2)
    assert sys.getrefcount(text) == before


def test_containers_and_exact_types():
    def body(c, a):
        items = [objects.tuple_item(a[0], 1), objects.list_item(a[1], a.int(2))]
        facts = [a[1][layout.OBJECT_LENGTH], *(objects.has_type(c, items[0], t) for t in (float, np.float64))]
        return new_tuple(c, [*(objects.incref(c, x) for x in items), *(box(c, x) for x in facts)])

    assert builtin(body)((0, np.float64(2)), ["a", "b", "c"], 2) == (2.0, "c", 3, 0, 1)


@pytest.mark.parametrize("ufunc", [np.cbrt, np.exp, scipy.special.erf, scipy.special.gammaln, scipy.special.ndtri])
def test_inner_loops_give_the_ufuncs_own_bits(ufunc):
    def body(c, a):
        pointers = [a[0][layout.ARRAY_DATA], a[1][layout.ARRAY_DATA]]
        ufuncs.call_loop(c, a.constant(0) + layout.BYTES_CONTENT, pointers, [40], [8, 8])

    x, out = np.linspace(0.1, 0.9, 40), np.empty(40)
    builtin(body, [ufuncs.find_loop(ufunc, [F8, F8])])(x, out)
    assert out.tobytes() == ufunc(x).tobytes()


def test_missing_loops():
    assert ufuncs.find_loop(np.exp, [np.dtype("i8")] * 2) is None
    assert ufuncs.find_loop(np.negative, [np.dtype(object)] * 2) is None
    assert ufuncs.find_loop(np.frompyfunc(abs, 1, 1), [F8, F8]) is None
    with pytest.raises(jit.LinkError, match="no loop"):
        builtin(lambda c, a: ufuncs.numpy_loop(c, np.invert, [F8, F8]))


def test_text_reaches_native_code_unchanged():
    text = 'a "quoted" \\ name\né'
    assert builtin(lambda c, a: c.call("PyUnicode_FromString", PTR, c.data(text.encode() + b"\0")))() == text
