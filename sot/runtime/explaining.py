"""`sot.explain`: the report on a call, made while a timer runs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from sot.report.explain import Report
from sot.runtime import api
from sot.runtime.ahead import traced_form
from sot.runtime.timing import Timer


@functools.wraps(api.explain, assigned=("__doc__",))
def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Report:
    if not callable(function):
        raise TypeError(f"explain needs a callable, not a {type(function).__name__}")
    traced, _ = traced_form(api.undecorated(function)[0])
    with Timer().timing(traced.__code__):
        return api.explain(function, *args, **kwargs)
