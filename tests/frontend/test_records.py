"""Structured arrays, their records, and the unaligned numbers in packed ones."""

import numpy as np
import pytest

import sot
from tests.frontend.differential import BACKENDS, agree, programs

FIELDS = [("id", "i4"), ("price", "f8"), ("size", "i8"), ("flag", "?")]
PACKED, ALIGNED = np.dtype(FIELDS), np.dtype(FIELDS, align=True)
BODY = np.dtype([("kind", "u1"), ("at", "f4", (3,)), ("inner", [("z", "c16"), ("when", "M8[s]")]), ("name", "U3")])


def trades(dtype, shape=7):
    made, rng = np.zeros(shape, dtype), np.random.default_rng(0)
    for name in made.dtype.names:
        made[name] = rng.integers(0, 4, shape)
    made["price"] += rng.random(shape)
    return made


def bodies(count=5):
    made = np.zeros(count, BODY)
    made["at"], made["name"] = np.arange(3 * count).reshape(count, 3), "abc"
    made["inner"]["z"], made["inner"]["when"] = np.arange(count) + 2j, np.arange(count) * 1000
    return made


TRADES = [(trades(PACKED),), (trades(ALIGNED),), (trades(PACKED, 30),), (trades(FIELDS[:3]),)]
TABLES = [(trades(PACKED, (3, 4)),), (np.asfortranarray(trades(ALIGNED, (4, 3))),)]


@programs(*TRADES, (trades(PACKED, 0),))
def test_a_loop_over_records(a):
    totals = np.zeros(4)
    for r in a:
        if r["size"] > 0:
            totals[r["id"]] += r["price"] * r["size"]
    return totals, len(a), a.shape, a.ndim, a.size, a.nbytes, a.dtype.names, a.dtype.itemsize


@programs(*TRADES)
def test_writes_through_records_and_fields(a):
    for i, r in enumerate(a):
        r["price"] = r["price"] * 2 + i
        a[i]["size"] += 1
        a["id"][i] -= r[2]
        a["price"][-1] += 1
    first = a[0]
    a["size"][0] = 99
    return first["size"], first, len(first)


@programs(*TRADES, *TABLES, rounding=4)
def test_whole_fields(a):
    value = a["price"] * a["size"]
    a["price"] += a["id"]
    a["size"] = value
    a["id"][1:] = 7
    return value, a["price"].max(), np.sqrt(a["price"]), a["price"][a["size"] > 1], a["price"], a["id"]


@programs(*TRADES)
def test_slices_masks_and_indices(a):
    a[1::2]["price"] = 5
    return a[::-1], a[2:4][1]["size"], a[a["size"] > 1], a[np.array([3, 0])], a[None], a[...], a.copy(), a[1].copy()


@programs(*TABLES)
def test_two_axes(a):
    a[1, 2]["price"] = a[0][1]["price"]
    return a[1], a[:, 1], a[..., 0]["size"], a[a["size"] > 1], [row["id"].sum() for row in a[:2]]


@programs(*TRADES[:3])
def test_assigning_records(a):
    a[0] = a[1]
    a[2] = (1, 2.5, a[3]["size"], True)
    a[4:6] = a[3:5]
    a[3], a[6] = a[6], a[3]
    a[a["size"] == 3] = 0
    return a


@programs((3,), (5,), (0,))
def test_records_made_here(n):
    out, grid = np.zeros(n, PACKED), np.zeros((2, n), dtype=[("x", "f4"), ("n", "u1")])
    for i in range(n):
        out[i] = (i, i / 2, -i, i % 2)
        grid[1, i]["x"] = i
    padded = np.zeros(2, np.dtype([("a", "u1"), ("b", "f8")], align=True))
    return out, out, grid, grid.reshape(-1), np.zeros_like(out), padded, np.zeros(n, out.dtype)


@programs((bodies(),), (bodies(9),))
def test_nested_fields_and_subarrays(a):
    for body in a:
        body["at"][1] += body["inner"]["z"].imag
        body["inner"]["z"] *= 2
    a["at"][:, 2] = -1
    a[0]["at"] = a["at"][1] * 2
    return a["at"] + 1, a["inner"], a[1]["at"], a[2]["inner"]["when"], np.diff(a["inner"]["when"])


@programs(*[(a.view(np.recarray),) for (a,) in TRADES[:3]])
def test_a_recarray(a):
    for r in a:
        r.price = r.price + r.id
    a.id = 3
    return a.price * 2, a[1:], a[0], a["size"], a.size, a.copy()


@programs((trades(PACKED), True), (trades(PACKED), False))
def test_identity_where_paths_meet(a, flag):
    made = np.zeros(2, a.dtype)
    return a if (a[1]["price"] > 0) == flag else made, made


@programs(*TRADES[:3])
def test_a_record_that_a_loop_carries(a):
    best = a[0]
    for r in a:
        if r["price"] > best["price"]:
            best = r
    best["size"] = -1
    number, price, size, flag = best
    return best, number, price, size, flag


@programs(*TRADES, breaks=None)
def test_a_break_in_the_loop(a):
    for r in a:
        if r["size"] == 2:
            print(r)
        r["size"] += r["id"]


@BACKENDS
def test_views_and_records_as_arguments(backend):
    def program(column, record, whole):
        column[1] += 1
        record["price"] *= 2
        return whole[1]["price"], column * 2

    fast = sot.symbolic_translate(program, backend=backend, fullgraph=True)
    for make in (lambda: trades(PACKED), lambda: trades(PACKED, 9)[::2], lambda: trades(ALIGNED)[::-1]):
        ours, theirs = make(), make()
        np.testing.assert_equal(fast(ours["price"], ours[1], ours), program(theirs["price"], theirs[1], theirs))
        np.testing.assert_array_equal(ours, theirs)


@BACKENDS
def test_the_gaps_of_a_view_of_some_fields_are_kept(backend):
    def program(some):
        some[0] = some[1]
        some[2] = (8, 9)

    ours, theirs = trades(PACKED), trades(PACKED)
    sot.symbolic_translate(program, backend=backend, fullgraph=True)(ours[["id", "size"]])
    program(theirs[["id", "size"]])
    np.testing.assert_array_equal(ours, theirs)


def test_renaming_fields_is_noticed_and_changes_no_translation():
    fast, a = sot.symbolic_translate(lambda a: (a["x"] + 1, np.zeros(1, [("k", "i4")]))), np.zeros(2, "f8,f8")
    a["f1"], a.dtype.names = 5, ("x", "y")
    fast(a)[1].dtype.names = ("other",)
    a.dtype.names = ("y", "x")
    values, made = fast(a)
    assert values.tolist() == [6, 6] and made.dtype.names == ("k",)


def assign(a, key, value):
    a[key] = value


@BACKENDS
@pytest.mark.parametrize(
    "program",
    [
        lambda a: a["missing"],
        lambda a: a[0]["missing"],
        lambda a: a[0][9],
        lambda a: a[99]["id"],
        lambda a: a[0, 0],
        lambda a: a + 1,
        lambda a: a == a[::-1],
        lambda a: a[["id", "size"]],
        lambda a: a.price,
        lambda a: a.tolist(),
        lambda a: a[np.array(1)],
        lambda a: np.sort(a, order="price"),
        lambda a: a["price"].sort(),
        lambda a: a["price"].strides,
        lambda a: a["price"].fill(2),
        lambda a: np.add(a["price"], 1, out=a["price"]),
        lambda a: assign(a["price"].reshape(-1, 1), 0, 5),
        lambda a: assign(a, 0, (1, 2)),
        lambda a: assign(a, 0, (7, 2.0, float("nan"), True)),
        lambda a: assign(a[0], "id", 2**40),
        lambda a: assign(a[0], "id", np.int64(2**40)),
        lambda a: assign(a, "price", np.ones(3)),
        lambda a: assign(a["price"], np.array([0, 99]), 1),
        lambda a: bool(a[0]),
        lambda a: a[0] == "text",
    ],
)
def test_errors_and_what_is_left_to_numpy(program, backend):
    agree(program, *TRADES[:2], backend=backend, breaks=None)
