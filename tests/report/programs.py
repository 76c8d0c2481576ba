"""Programs that break, each for its own reason, with their arguments. Most are called twice, to be translated again."""

import bisect
import collections
import copy
import functools
import heapq
import io
import itertools
import logging
import math
import re
import time
import zlib

import numpy as np

import sot

X = np.linspace(1, 2, 6)
DATES = np.arange("2020-01-01", "2020-01-07", dtype="datetime64[D]")
RECORDS = np.ones(4, [("price", "f8"), ("size", "i4")])
PROGRAMS = {}


def given(*calls):
    def register(function):
        PROGRAMS[function.__name__] = function, calls
        return function

    return register


class Body:
    __slots__ = ("mass", "queue")

    def __init__(self, mass):
        self.mass, self.queue = mass, collections.deque([1.0], maxlen=3)


class Handle:
    def __del__(self):
        pass


def shout(match):
    return "A"


@given((X,), (X.astype(np.float32)[::2],))
def checksum(x):
    return x * 2 + zlib.crc32(x + 1) % 7


@given((X,))
def callback(x):
    return x * len(re.sub("a", shout, "banana"))


@given((X,))
def compiled_callback(x):
    return x * len(re.compile("a").sub(lambda match: "bb", "banana"))


@given((X,))
def numpy_callback(x):
    return np.piecewise(x, [x < 1.5], [lambda v: -v, 1.0])


@given((X,), (X[:4],))
def heap(x):
    pending, total = [(0.0, 0)], 0.0
    while pending:
        cost, i = heapq.heappop(pending)
        total += cost
        for step in (1, 2):
            if i + step < len(x):
                heapq.heappush(pending, (cost + x[i + step], i + step))
    return total


@given((X,))
def searching(x):
    return x * bisect.bisect(x, 1.5)


@given((DATES,))
def date_gaps(days):
    return (days[1:] - days[:-1]) // 2


@given((DATES,))
def date_function(days):
    return np.diff(days, 2)


@given((DATES,))
def date_method(days):
    return days.tolist()


@given((RECORDS,))
def records(trades):
    return np.sort(trades, order="price")


@given((np.array(["a", "b"]),))
def text_array(names):
    return names == "a"


@given((X.astype(object),))
def object_array(x):
    return x * 2


@given((X.astype(">f8"),))
def swapped(x):
    return np.sqrt(x)


@given((np.ma.masked_less(X, 1.5),))
def masked(x):
    return (x * 2).sum()


@given((X,), (X[:3],))
def nested_loops(x):
    out = io.StringIO()
    for a, i in enumerate(range(len(x))):
        for u, v in zip(x, x, strict=False):
            out.write(f"{a} {i} {u * v}")
    return out.getvalue()


@given((X, 2), (X, 3), (X, 5.0))
def printing(x, n):
    for i in range(int(n)):
        print(i, x[i])
    logging.getLogger("quiet").debug("done")
    return x * time.perf_counter()


@given((X,))
def counting(x):
    counts = {}
    for value in x:
        counts[int(value * 3)] = counts.get(int(value * 3), 0) + 1
    return counts


@given((X,))
def growing_set(x):
    seen = set()
    for value in x:
        if value > 1.5:
            seen.add("high")
    return seen


@given((X, {"a": 1, "b": 2}), (X, {"a": 1, "c": 2}), (X, collections.OrderedDict(a=0.0)))
def options(x, scales):
    return [x * scale for scale in scales.values()], "z" in scales, scales.get("a")


@given((X, Body(1)), (X, Body(2.0)))
def objects(x, body):
    body.queue.append(x[0])
    return copy.copy(body).mass * x, isinstance(body, collections.abc.Sized)


@given((X, "abc" * 9, [0.5] * 40), (X, "abd" * 9, [1] * 41))
def columns(x, text, weights):
    total = 0.0
    for i in range(len(text)):
        if text[i] == "a":
            total += weights[i] * x[-1]
    return total


@given((X, math.sin, 3), (X, math.cos, -2), (X, functools.partial(pow, 2.0), 1), (X, X.dot, -1))
def functions(x, function, i):
    return x[i:] * function(x[i]), x[i // 2 % 3]


@given((X,))
def local_class(x):
    class Local:
        pass

    return x + 1, Handle(), locals()


@given((X, 0))
def recursion(x, i):
    return x[i] + recursion(x, i + 1) if x[i] < 1.9 else 0.0


@given((X,))
def outside_iterator(x):
    total = 0.0
    for line in io.StringIO("1\n2\n3"):
        total += x.sum() * float(line)
    return total, sorted(itertools.chain([Body(v) for v in x], []), key=lambda body: -body.mass)[0].mass


@given((sot.nn.Sequential(sot.nn.Linear(6, 2), sot.nn.ReLU()), X.astype(np.float32)))
def layers(model, x):
    with np.errstate(all="ignore"):
        return model(x).tobytes()
