import itertools
import math
import mmap

import numpy as np
import pytest

from sot.backends.native import products
from sot.backends.native.support import fpflags
from tests.native_support.harness import run_python
from tests.native_support.multiply import dot, prepare
from tests.systems import forbid_page

DTYPES = [np.dtype(char) for char in "fdFD?bHil"]
LAYOUTS = ["rows", "columns", "spaced", "reversed", "padded"]
SIZES = [0, 1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 33, 70]
each_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)
each_float = pytest.mark.parametrize("dtype", DTYPES[:4], ids=str)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def fenced(shape, dtype, at_start):
    """An array that touches a page which cannot be read."""
    nbytes, page = math.prod(shape) * dtype.itemsize, mmap.PAGESIZE
    inside = -(-nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inside + 2 * page), np.uint8)
    for fence in (0, page + inside):
        forbid_page(memory.ctypes.data + fence)
    start = page if at_start else page + inside - nbytes
    return memory[start : start + nbytes].view(dtype).reshape(shape)


def make(random, shape, dtype, layout="rows"):
    """Small whole numbers, so that every order of summing gives the same bits."""
    *batch, rows, columns = shape
    stored, view = {
        "rows": ((rows, columns), lambda x: x),
        "columns": ((columns, rows), lambda x: x.swapaxes(-1, -2)),
        "spaced": ((2 * rows, 3 * columns), lambda x: x[..., 1::2, 2::3]),
        "reversed": ((rows, columns), lambda x: x[..., ::-1, ::-1]),
        "padded": ((rows, columns + 3), lambda x: x[..., 3:]),
    }[layout]
    whole = fenced((*batch, *stored), dtype, at_start=random.random() < 0.3)
    whole[...] = np.inf if dtype.kind in "fc" else 1
    values = random.integers(-3, 4, shape)
    if dtype.kind == "c":
        values = values + 1j * random.integers(-3, 4, shape)
    view(whole)[...] = random.random(shape) < 0.2 if dtype.kind == "b" else values.astype(dtype)
    return view(whole)


def check(out, left, right, know):
    visits = np.zeros((math.prod(out.shape[:-1]), out.shape[-1]), np.int64)
    flags = prepare(out, left, right, know, visits)()
    expected = np.broadcast_to(np.ascontiguousarray(left) @ np.ascontiguousarray(right), out.shape)
    context = [(x.shape, x.strides) for x in (out, left, right)]
    assert np.array_equal(out, expected), context
    assert flags == 0 and (visits == 1).all(), context


def check_random(random, dtype, m, n, k, know, layouts=None, batch=()):
    layouts = layouts or random.choice(LAYOUTS, 3, p=[0.4, 0.3, 0.1, 0.1, 0.1])
    shapes = (*batch, m, n), (*batch, m, k), (*batch, k, n)
    check(*(make(random, shape, dtype, layout) for shape, layout in zip(shapes, layouts, strict=True)), know)


@each_dtype
def test_any_sizes_and_layouts(random, dtype):
    for _ in range(150):
        check_random(random, dtype, *map(int, random.choice(SIZES, 3)), "nothing")
    for shape in [(50, 300, 270), (9, 1100, 40), (700, 40, 30), (1, 300, 300)]:
        for layout in LAYOUTS[:3]:
            check_random(random, dtype, *shape, "nothing", ["rows", "rows", layout])


@each_dtype
def test_vectors(random, dtype):
    shapes = [*itertools.product([0, 1, 3, 4, 9, 70], [0, 2, 7, 8, 45]), (5, 20_000), (300, 700), (17_000, 9)]
    for size, depth in shapes:
        for layout in LAYOUTS[:3]:
            check_random(random, dtype, 1, size, depth, "ones", [*random.choice(LAYOUTS, 2), layout])
            check_random(random, dtype, size, 1, depth, "ones", ["spaced", layout, random.choice(LAYOUTS)])


@each_float
@pytest.mark.parametrize(
    "shape",
    [(3, 3, 3), (9, 7, 2), (20_000, 1, 4), (2, 50, 3), (16, 256, 64), (12, 32, 20), (4, 40, 9), (1, 90, 80)],
    ids=str,
)
def test_known_sizes(random, dtype, shape):
    for layouts in (["rows"] * 3, ["rows", "rows", "columns"], ["columns"] * 3):
        check_random(random, dtype, *shape, "everything", layouts)


@pytest.mark.parametrize("know", ["nothing", "broadcasts", "everything"])
@pytest.mark.parametrize("shape", [(3, 3, 3), (1, 20, 30), (40, 1, 30), (30, 70, 40)], ids=str)
def test_batches(random, threads, know, shape):
    (m, n, k), dtype = shape, np.dtype("f4")
    batches = [((3, 5), (3, 5)), ((3, 5), ()), ((3, 1), (5,)), ((), (2, 4)), ((0, 2), ()), ((2, 150), (2, 1))]
    for (left_batch, right_batch), layout in itertools.product(batches, LAYOUTS[:2]):
        out = make(random, (*np.broadcast_shapes(left_batch, right_batch), m, n), dtype, layout)
        check(out, make(random, (*left_batch, m, k), dtype), make(random, (*right_batch, k, n), dtype), know)


@each_float
def test_large_products(random, threads, dtype):
    x = make(random, (130, 300), dtype)
    check(make(random, (130, 130), dtype), x, x.T, "nothing")
    check(make(random, (300, 300), dtype), x.T, x, "nothing")
    check_random(random, dtype, 700, 90, 100, "nothing", ["rows"] * 3, batch=(2,))


def test_broadcast_rows_and_columns(random):
    dtype = np.dtype("f8")
    left, right = (np.broadcast_to(make(random, shape, dtype), (40, 40)) for shape in [(1, 40), (40, 1)])
    for pair in itertools.product([left, right], repeat=2):
        check(make(random, (40, 40), dtype), *pair, "nothing")


def test_integers_wrap_and_any_byte_is_true(random):
    x, y = random.integers(-(2**63), 2**63, (2, 20, 20))
    check(np.empty((20, 20), np.int64), x, y, "nothing")
    x, y, out = np.full((20, 40), 2, "u1"), np.full((40, 40), 4, "u1"), np.empty((20, 40), bool)
    prepare(out, x.view(bool), y.view(bool))()
    assert (out.view("u1") == 1).all()


@pytest.mark.parametrize("dtype", DTYPES[:2], ids=str)
@pytest.mark.parametrize(
    ("shape", "know"),
    [((7, 19, 5), "nothing"), ((1, 19, 21), "ones"), ((19, 1, 21), "ones"), ((3, 3, 3), "everything")],
)
def test_only_true_flags_are_raised(dtype, shape, know):
    m, n, k = shape
    out, left, right = np.empty((m, n), dtype), np.ones((m, k), dtype), np.ones((k, n), dtype)
    multiply = prepare(out, left, right, know)
    for infinite in (left, right):
        infinite[...] = np.inf
        assert multiply() == 0 and np.isinf(out).all()
    left[-1, -1] = 0
    assert multiply() == fpflags.INVALID
    left[...] = right[...] = np.finfo(dtype).max
    assert multiply() == fpflags.OVERFLOW


@each_dtype
def test_dot(random, dtype):
    for size, step in itertools.product([*SIZES, 2048, 2049, 5000, 140_000], [1, -1, 3]):
        x, y = (make(random, (1, size * abs(each)), dtype)[0, ::each] for each in (step, 1))
        assert repr(dot(x, y) + dtype.type(0)) == repr(np.dot(x, y) + dtype.type(0)), (size, step)


def test_long_sums_are_accurate(random):
    x = random.random(3_000_000, np.float32)
    exact = np.dot(x.astype(float), x.astype(float))
    assert abs(dot(x, x) - exact) <= 2 * np.finfo(np.float32).eps * exact


@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize("shape", [(100, 500, 300), (1, 1500, 700), (1, 5, 90_000), (1, 1, 500_000)], ids=str)
def test_the_thread_count_does_not_change_the_bits(random, set_threads, shape, layout):
    m, n, k = shape
    left, right = random.normal(size=(m, k)), np.asarray(random.normal(size=(k, n)), order=layout)
    results = np.empty((3, m, n))
    for out, count in zip(results, [1, 2, 5], strict=True):
        set_threads(count)
        prepare(out, left, right, "ones")()
    assert (results == results[0]).all()
    np.testing.assert_allclose(results[0], left @ right, atol=1e-9)


def test_a_tiny_product_compiles_only_its_own_kernel():
    libraries = run_python("""
        import numpy as np
        from sot.backends.native.jit import library
        from tests.native_support.multiply import prepare
        prepare(*np.ones((3, 5, 3, 3), complex), know="everything")()
        print(len(library._permanent))
    """)
    assert libraries == "1"


def test_unsupported_dtypes_are_refused():
    assert not any(products.supports(np.dtype(name)) for name in ("f2", "g", ">f8", "O", "m8"))
    with pytest.raises(TypeError, match="float16"):
        prepare(*np.ones((3, 2, 2), np.float16))
