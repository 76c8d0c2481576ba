"""What lets warm calls skip the driver: a lease of so many calls, and the entry for those that run plain."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from guards import Source
from sot.deferred import Deferred
from sot.report.journal import Journal
from sot.runtime import clock
from sot.runtime.policy.account import CompileAccount
from sot.runtime.policy.calls import size_class
from sot.runtime.policy.contest import Contest, Sample
from sot.runtime.tracebacks import hiding_own_frames

_LEASE_SECONDS, LONGEST_LEASE = 0.005, 4096
_MOST_FORMS, _MOST_TYPES = 4, 6
_LARGEST_CLASS = 32  # An int beyond this is no size.
_HEAP_TYPE = 1 << 9  # In `type.__flags__`.

_Form = tuple[int, tuple[str, ...]]  # How many arguments are positional, and the names of the others.


class Lease:
    """Lets calls go untimed for a moment. They are taken to be like the one that was timed last."""

    def __init__(self, contest: Contest, sample: Sample, journal: Journal) -> None:
        self._contest, self._sample, self._journal = contest, sample, journal
        self._first, self._start = journal.calls, clock.now()
        journal.review_at = journal.calls + min(int(_LEASE_SECONDS / sample.each), LONGEST_LEASE)

    def end(self, account: CompileAccount) -> None:
        journal, sample = self._journal, self._sample
        calls, journal.review_at = min(journal.calls, journal.review_at) - self._first, 0
        if calls > 0:
            seconds = min(calls * sample.seconds, clock.now() - self._start)
            self._contest.run_for(seconds, calls * sample.floor)
            account.earn(max(seconds - calls * sample.floor, 0.0))  # The account reads the meter by itself.


class PlainEntry:
    """Calls the function itself, for arguments that are no larger than some for which plain code has won.

    `names` gives the generated code `journal`, `plain(*args, **kwargs)` and `review(args, kwargs)`.
    """

    def __init__(self, names: Mapping[str, object]) -> None:
        self._names = names
        self._forms: dict[_Form, list[dict[object, int | None]]] = {}  # For each argument, size classes by type.
        self._made: Callable[..., Any] | None = None

    def admitting(self, args: Sequence[object], kwargs: Mapping[str, object]) -> Callable[..., Any]:
        values, form = (*args, *kwargs.values()), (len(args), tuple(kwargs))
        if form not in self._forms and len(self._forms) <= _MOST_FORMS:
            self._forms[form], self._made = [{} for _ in values], None
        for known, value in zip(self._forms.get(form, ()), values, strict=False):
            cls, size = type(value), size_class(value)
            key = id(cls) if cls.__flags__ & _HEAP_TYPE else cls  # A user's class must not be kept alive.
            if len(known) <= _MOST_TYPES and (key not in known or (size or 0) > (known[key] or 0)):
                known[key], self._made = size, None
        if (made := self._made) is None:
            made = self._made = self._write()
        return made

    def _write(self) -> Callable[..., Any]:
        """Parameters of its own are quicker than `*args`."""
        source, forms = Source(**self._names, Deferred=Deferred, absent=object()), dict(self._forms)
        names = [f"a{position}" for position in range(max(count for count, _ in forms))]
        with hiding_own_frames(source):
            for form, known in forms.items():
                _write_case(source, names, form, known)
            source.write(f"rest = (*[each for each in [{', '.join(names)}] if each is not absent], *rest)")
            if len(forms) > _MOST_FORMS:
                is_deferred = "any(issubclass(type(each), Deferred) for each in (*rest, *kwargs.values()))"
                _write_call(source, f"not {is_deferred}", "*rest, **kwargs")
            source.write("return review(rest, kwargs)")
        parameters = "".join(f"{name}=absent, " for name in names) + "/, " * bool(names) + "*rest, **kwargs"
        return source.define("entry", parameters)


def _write_call(source: Source, condition: str, arguments: str) -> None:
    with source.block(f"if {condition} and journal.calls < journal.review_at:"):
        source.write("journal.calls += 1", f"return plain({arguments})")


def _write_case(source: Source, names: list[str], form: _Form, known: list[dict[object, int | None]]) -> None:
    count, keywords = form
    loads = [*names[:count], *(f"kwargs.get({source.constant(keyword)}, absent)" for keyword in keywords)]
    tests = [
        f"{names[count]} is absent" if count < len(names) else "not rest",
        f"len(kwargs) == {len(keywords)}" if keywords else "not kwargs",
        *(_test(source, load, dict(types)) for load, types in zip(loads, known, strict=True)),
    ]
    _write_call(source, " and ".join(tests), ", ".join(names[:count] + ["**kwargs"] * bool(keywords)))


def _test(source: Source, value: str, types: dict[object, int | None]) -> str:
    if len(types) > _MOST_TYPES or object in types:
        return f"{value} is not absent and not issubclass(type({value}), Deferred)"
    tests = []
    for key, size in types.items():
        test = f"id(type({value})) == {key}" if isinstance(key, int) else f"type({value}) is {source.constant(key)}"
        if size is not None and size <= _LARGEST_CLASS:
            sizes: dict[object, str] = {np.ndarray: f"{value}.size", int: f"-{4**size} < {value}"}
            measured = sizes.get(key, f"len({value})")
            test += f" and {measured} < {4**size}"
        tests.append(test)
    return f"({' or '.join(tests)})"
