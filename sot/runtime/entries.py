"""What lets warm calls skip the driver: a lease of so many calls, and the entry for those that run plain."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from guards import Source
from guards.compiler import indented
from sot.deferred import Deferred
from sot.report.journal import Journal
from sot.runtime.policy import clock
from sot.runtime.policy.account import CompileAccount
from sot.runtime.policy.calls import size_class
from sot.runtime.policy.contest import Contest, Sample
from sot.runtime.tracebacks import hide_own_frames

_LEASE_SECONDS, _LONGEST_LEASE = 0.002, 4096
_MOST_FORMS, _MOST_TYPES = 4, 6
_HEAP_TYPE = 1 << 9  # In `type.__flags__`.

_Form = tuple[int, tuple[str, ...]]  # How many arguments are positional, and the names of the others.


class Lease:
    """Lets calls go untimed for a moment. They are taken to be like the one that was timed last."""

    def __init__(self, contest: Contest, sample: Sample, journal: Journal) -> None:
        self._contest, self._sample, self._journal = contest, sample, journal
        self._first, self._start = journal.calls, clock.now()
        journal.review_at = journal.calls + min(int(_LEASE_SECONDS / sample.each), _LONGEST_LEASE)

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
        source = Source()
        source.namespace.update(self._names, Deferred=Deferred)
        cases = [line for form, known in list(self._forms.items()) for line in _case(source, form, known)]
        if len(self._forms) > _MOST_FORMS:
            is_deferred = "any(issubclass(type(each), Deferred) for each in (*args, *kwargs.values()))"
            cases += [f"if not {is_deferred}:", "    journal.calls += 1", "    return plain(*args, **kwargs)"]
        body = ["if journal.calls < journal.review_at:", *indented(cases), "return review(args, kwargs)"]
        hiding = ["except BaseException as failure:", f"    {source.constant(hide_own_frames)}(failure)", "    raise"]
        return source.define("entry", "*args, **kwargs", ["try:", *indented(body), *hiding])


def _case(source: Source, form: _Form, known: list[dict[object, int | None]]) -> list[str]:
    count, keywords = form
    names = [f"a{position}" for position in range(count)]
    loads = [*names, *(f"kwargs[{source.constant(keyword)}]" for keyword in keywords)]
    has_keywords = f"kwargs.keys() == {source.constant(frozenset(keywords))}" if keywords else "not kwargs"
    fits = " and ".join(_test(source, load, dict(types)) for load, types in zip(loads, known, strict=True))
    lines = [f"{', '.join(names)}, = args"] if names else []
    call = f"plain({', '.join(names + ['**kwargs'] * bool(keywords))})"
    lines += [f"if {fits or True}:", "    journal.calls += 1", f"    return {call}"]
    return [f"if len(args) == {count} and {has_keywords}:", *indented(lines)]


def _test(source: Source, value: str, types: dict[object, int | None]) -> str:
    if len(types) > _MOST_TYPES:
        return f"not issubclass(type({value}), Deferred)"
    tests = []
    for key, size in types.items():
        test = f"id(type({value})) == {key}" if isinstance(key, int) else f"type({value}) is {source.constant(key)}"
        if size is not None:
            measured = f"{value}.size" if key is np.ndarray else f"abs({value})" if key is int else f"len({value})"
            test += f" and {measured} < {source.constant(4**size)}"
        tests.append(test)
    return f"({' or '.join(tests)})"
