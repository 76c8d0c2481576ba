"""Functions that between them use every kind of instruction. Each takes a list, and logs its effects there."""

import contextlib
import sys

SCALE = 3


class Manager:
    def __init__(self, log, swallows=False):
        self.log, self.swallows = log, swallows

    def __enter__(self):
        self.log.append("enter")
        return 7

    def __exit__(self, kind, error, traceback):
        self.log.append(("exit", kind))
        return self.swallows


class Truthy:
    """Its comparisons give something that is not a bool."""

    def __init__(self, log, value):
        self.log, self.value = log, value

    def __lt__(self, other):
        return Truthy(self.log, self.value < other)

    def __bool__(self):
        self.log.append("bool")
        return bool(self.value)


class Point:
    __match_args__ = ("x", "y")

    def __init__(self, x, y):
        self.x, self.y = x, y

    def scaled(self, by=2, *, shift=0):
        return self.x * by + shift


class Shifted(Point):
    def scaled(self, by=2, *, shift=0):
        base = super().scaled(by, shift=shift)
        return base + super(Shifted, self).scaled() + super().scaled.__name__.count("d")  # noqa: UP008

    def captured(self):
        return (lambda: self.y)() + super().scaled()


def echo(*args, **kwargs):
    return args, kwargs


def arithmetic(log):
    a, b = 7, 2
    a += b
    a **= b
    b <<= 3
    return a + b, a - b, a * b, a / b, a // b, a % b, a & b, a | b, a ^ b, a >> 1, -a, +a, ~a, not a


def comparisons(log):
    a, b, none = 1, 2, None
    if 0 < a <= b < 3 and none is None and a not in (5, 6):
        log.append(a < b > 0)
    if none is not None or a in [b]:
        log.append("never")
    return a == b, a != b, a >= b, a is b, a and b, none or b, a if b else none


def truth_tests(log):
    value = Truthy(log, 1)
    if value < 2:
        log.append("less")
    while value < 0:
        log.append("never")
    return not value < 2, not not value < 2, (value and 5)  # noqa: SIM208


def containers(log):
    items = [1, 2, 3, 4, 5]
    first, *middle, last = items
    a, b = middle[:2]
    a, b = b, a
    items[1:3] = [9]
    items[0] += 1
    items[a:] += [0]
    del items[-1]
    table = {"a": a, "b": b}
    table = {**table, first: last}
    return items[::2], items[:], (*middle, a), {a, b, *middle}, table, [*items, 1]


def strings(log):
    word, width = "é", 6
    return f"{word} {word!r} {word!a:>{width}} {width:03d} {word!s}"


def attributes_and_globals(log):
    global TEMPORARY
    TEMPORARY = point = Point(1, SCALE)
    point.x += TEMPORARY.y
    del point.y, TEMPORARY
    return vars(point)


def imports(log):
    import os.path as path
    from math import pi, tau

    return path.sep, pi, tau


def calls(log):
    point, args, named = Point(2, 3), (1, 2), {"k": 3}
    log.append(echo(1, point.scaled(4, shift=point.scaled()), key=echo(only=1)))
    log.append((echo if args else max)(*args))
    return echo(*args, 5, **named, z=1), point.scaled(*args[:1], **{"shift": 1}), sys.intern("a")


def repeated_keyword(log):
    return echo(a=1, **{"a": 2})


def definitions(log):
    def twice(function):
        return lambda *args: function(*args) * 2

    @twice
    @twice
    def inner(a: int, b=2, *, c=3) -> int:
        log.append(a)
        return a + b + c

    class Local:
        size = len(log)

    return inner(1), Local.size


def closures(log):
    count = 0

    def bump():
        nonlocal count
        count += 1

    for _ in range(2):
        bump()
        count *= 2
    log.append(count)
    del count
    return count  # noqa: F821


def loops(log):
    total = 0
    for i in range(4):
        if i == 1:
            continue
        for j in (1, 2, 3):
            if j > i:
                break
            total += j
        else:
            log.append(i)
    while total > 5:
        total -= 2
        if total == 7:
            continue
        log.append(total)
    while True:
        for value in (n for n in "ab"):
            if value == "b":
                return value, total


class Countdown:
    """It logs each request for its iterator, which itself cannot be asked for one."""

    def __init__(self, log):
        self.log = log

    def __iter__(self):
        self.log.append("iter")
        return type("Bare", (), {"__next__": iter([2, 1]).__next__})()


def iterators(log):
    lazy = (n + len(log) for n in Countdown(log))
    log.append("made")
    for n in Countdown(log):
        for letter in "ab":
            log.append({m: {k for k in (n, m)} for m in [letter]})  # noqa: C416
    return list(lazy), set(n for n in (b"ab" if log else ()))  # noqa: C401


def singletons(log):
    for value in (True, None, "", -1):
        match value:
            case True:
                log.append("true")
        if (same := value) is False or (same := value) is True:
            log.append(same)


def comprehensions(log):
    x = "kept"
    rows = [[x * y for x in range(y) if x] for y in range(3)]
    late = [lambda: z for z in range(2)]  # noqa: B023
    log.append(echo({k: v for k, v in enumerate(rows) if k}, {len(row) for row in rows}))
    return x, [each() for each in late], any(r for r in rows), all(r for r in rows), tuple(r for r in rows)


def failing_comprehension(log):
    x = "kept"
    try:
        log.append([1 // x for x in (1, 0)])
    except ZeroDivisionError:
        log.append(x)
    return echo([1 // y for y in (1, 0)])


def handlers(log):
    for divisor in (1, 0, "a"):
        try:
            log.append(1 // divisor)
        except ZeroDivisionError as error:
            log.append(str(error))
            continue
        except (KeyError, TypeError):
            log.append("type")
        else:
            log.append("else")
        finally:
            log.append("finally")
    try:
        return len(log)
    finally:
        log.append("last")


class Failing:
    def __call__(self):
        raise KeyError("call")

    def __getitem__(self, key):
        raise KeyError("item")

    def __iter__(self):
        raise KeyError("iteration")
        yield

    @property
    def value(self):
        raise KeyError("property")


def failing_callees(log):
    failing = Failing()
    for kind in (0, 1, 2, 3, 4, 5) * 3:
        try:
            if kind == 0:
                failing.__call__()
            elif kind == 1:
                (failing.__call__ or None)()
            elif kind == 2:
                Failing.__call__(*[failing])
            elif kind == 3:
                failing[0]
            elif kind == 4:
                log.append(failing.value)
            else:
                for _ in failing:
                    pass
        except KeyError as error:
            log.append(error.args)


def chained_error(log):
    try:
        {}["key"]
    except KeyError as error:
        raise ValueError("outer") from error


def groups(log):
    try:
        raise ExceptionGroup("both", [KeyError(1), ValueError(2)])
    except* KeyError:
        log.append("key")
    except* ValueError:
        log.append("value")
    return len(log)


def assertion(log):
    assert not log, f"{log}"
    assert log, "empty"


def managers(log):
    with Manager(log) as a, Manager(log, swallows=True):
        log.append(a // 0)
    with contextlib.suppress(KeyError):
        log.append({}[1])
    for _ in range(2):
        with Manager(log), Manager(log):
            for each in "ab":
                return each + "!"


def not_a_manager(log):
    with log:
        return 1


def patterns(log):
    for subject in ([1, 2, 3], {"k": 1, "z": 2}, Point(0, 5), "text", None):
        match subject:
            case [first, *rest]:
                log.append((first, rest))
            case {"k": value, **others}:
                log.append((value, others))
            case Point(0, y=y) if y > 1:
                log.append(y)
            case str() | bytes():
                log.append("string")
            case _:
                log.append("other")


def unbound_local(log):
    value = 1
    if not log:
        del value
    return value


def frame_readers(log):
    a, cell = 1, 2
    if log:
        never = 3
    log.append((lambda: cell)())
    log.append(sorted(sys._getframe().f_locals))
    return dir(), eval("a + cell"), locals()["cell"], sorted(vars()), a


def many_locals():
    names = [f"v{i}" for i in range(300)]
    namespace = {}
    exec(
        f"def wide(log):\n {', '.join(names)} = range(300)\n"
        " for v0 in (1, 2):\n  v299 += v0\n  log.append(v299)\n del v298\n return v298",
        namespace,
    )
    return namespace["wide"]


CASES = [
    *(arithmetic, comparisons, truth_tests, containers, strings, attributes_and_globals, imports, calls),
    *(repeated_keyword, definitions, closures, loops, comprehensions, failing_comprehension, handlers),
    *(failing_callees, iterators, singletons),
    *(chained_error, groups, assertion, managers, not_a_manager, patterns, unbound_local, frame_readers),
]
