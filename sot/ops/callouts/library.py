"""Call-outs to NumPy, SciPy and `random`: which are refused, which write, and which give sizes that depend on data."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sot.ir.builder import Builder
from sot.ir.errors import Unsupported
from sot.ir.graph import Value
from sot.ir.operands import dtype_of, is_array
from sot.ops.arguments import Listed, Opaque, leaves, map_leaves
from sot.ops.callouts.fake_inputs import GENERATORS
from sot.ops.callouts.meanings import note_meaning
from sot.ops.callouts.meta_eval import predict
from sot.ops.callouts.nodes import add_call, arrays_in
from sot.ops.callouts.plans import Complexity
from sot.ops.operands import is_scalar, python_class


def _names(**groups: str) -> frozenset[str]:
    return frozenset(f"{prefix.replace('_', '.')}.{name}" for prefix, text in groups.items() for name in text.split())


REFUSALS: dict[str, frozenset[str]] = {
    "calls a function that it is given": _names(
        numpy="apply_along_axis apply_over_axes fromfunction fromiter frompyfunc piecewise mask_indices nested_iters",
        scipy_linalg="funm get_blas_funcs get_lapack_funcs ordqz",
        scipy_ndimage="generic_filter generic_filter1d generic_gradient_magnitude generic_laplace geometric_transform "
        "labeled_comprehension vectorized_filter",
    ),
    "reads or writes files, or prints": _names(
        numpy="fromfile fromregex genfromtxt load loadtxt save savetxt savez savez_compressed info show_config "
        "show_runtime get_include",
        ndarray="dump tofile",
    ),
    "reads or changes the library's own state": _names(
        numpy="seterr geterr seterrcall geterrcall setbufsize getbufsize set_printoptions get_printoptions",
        numpy_random="get_state set_state get_bit_generator set_bit_generator",
        Generator="spawn",
        RandomState="get_state set_state",
        Random="getstate setstate",
        random="getstate setstate",
        scipy_special="seterr geterr",
        scipy_linalg="clarkson_woodruff_transform",
        scipy_fft="get_workers register_backend set_global_backend",
    ),
    "works with raw memory": _names(
        numpy="frombuffer from_dlpack shares_memory may_share_memory",
        ndarray="resize setflags setfield getfield byteswap to_device",
    )
    | {"numpy.lib.stride_tricks.as_strided"},
    "may give a view or a copy, depending on the data": _names(numpy="trim_zeros"),
    "gives text or bytes": _names(
        numpy="array2string array_repr array_str base_repr binary_repr format_float_positional "
        "format_float_scientific datetime_as_string typename mintypecode einsum_path",
        ndarray="dumps tobytes",
    ),
    "gives a container whose length depends on the data": _names(scipy_ndimage="find_objects value_indices"),
    "gives an `np.matrix`": _names(numpy="asmatrix bmat"),
}
_REMEDIES = {
    "calls a function that it is given": "write it as a loop or an array expression, which is compiled",
    "may give a view or a copy, depending on the data": "find the ends with `np.flatnonzero`, and slice",
    "gives an `np.matrix`": "use plain arrays, with `np.block` and `@`",
}
_SIZED_BY_VALUE = _names(
    numpy="unique unique_all unique_counts unique_inverse unique_values argwhere nonzero flatnonzero bincount extract "
    "compress intersect1d union1d setdiff1d setxor1d roots polydiv polymul arange repeat",
    ndarray="nonzero compress repeat",
    numpy_polynomial_polynomial="polyadd polysub polymul polymulx polydiv polypow polytrim polyroots",
    scipy_linalg="null_space orth",
    scipy_ndimage="iterate_structure rotate zoom",
)
_WRITE_FIRST = _names(
    numpy="copyto fill_diagonal place put put_along_axis putmask",
    ndarray="fill partition put sort",
    operator="setitem iadd isub imul itruediv ifloordiv imod ipow ilshift irshift iand ior ixor imatmul",
)
_LINEAR = _names(  # However many arrays they are given.
    numpy="append block column_stack concat concatenate dstack hstack lexsort ravel_multi_index stack vstack",
)
_EXPONENTIAL = _names(numpy="histogramdd")  # Its result has an axis for each column.
_ONLY_WRAPPERS = _names(numpy="argsort argpartition searchsorted")  # The method does the same, a microsecond sooner.
_STRUCTURAL = frozenset({"axis", "axes", "axis1", "axis2", "axisa", "axisb", "axisc", "ndmin", "ord", "ind"})
_NDIMAGE_OUTPUTS = ("output", "distances", "indices")
_DRAWERS = {"numpy.random": "numpy.random.mtrand.RandomState", "random": "random.Random"}
_OLD_NAMES = {"numpy.random.ranf": "random_sample", "numpy.random.sample": "random_sample"}
_NEW_GENERATORS = ("numpy.random.default_rng", "numpy.random.RandomState")


def refusal(name: str) -> str | None:
    return next((reason for reason, names in REFUSALS.items() if name in names), None)


@functools.lru_cache(maxsize=1024)
def _positional_names(function: Callable[..., Any]) -> tuple[str, ...] | None:
    if isinstance(function, np.ufunc):
        return ("x",) * function.nin + ("out",) * function.nout
    with contextlib.suppress(TypeError, ValueError):
        parameters = inspect.signature(function).parameters.values()
        return tuple(p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD))
    return None


def _pinned(b: Builder, label: str, argument: Any) -> Any:
    """Axes and flags decide the result's rank, so they are made constants."""

    def pin(x: Any) -> Any:
        if is_scalar(x) and (label in _STRUCTURAL or (python_class(x) is bool and b.hint(x) is not None)):
            return b.constant(x, f"`{label}`") if dtype_of(x).kind in "biu" else x
        return x

    return map_leaves(argument, pin)


def _written(name: str, labelled: list[tuple[str, Any]]) -> list[Value]:
    outputs = _NDIMAGE_OUTPUTS if name.startswith("scipy.ndimage.") else ("out",)
    written = arrays_in([x for label, x in labelled if label in outputs])
    for label, x in labelled:
        if label.startswith("overwrite_") and x is not False:
            raise Unsupported(
                f"`{name}` with `{label}` may give back its argument's memory, which is not captured",
                f"leave out `{label}`",
            )
    candidates = [x for label, x in labelled if not isinstance(x, Opaque)]
    if name in _WRITE_FIRST or name.endswith((".shuffle", ".at")):
        if not candidates or not is_array(candidates[0]):
            raise Unsupported(f"`{name}` changes something other than an array, which is not captured")
        written.append(candidates[0])
    if name == "numpy.nan_to_num" and any(label == "copy" and x is not True for label, x in labelled):
        written += arrays_in(candidates[:1])
    return written


def _is_sized_by_value(name: str, labelled: list[tuple[str, Any]]) -> bool:
    if name in ("numpy.delete", "numpy.insert"):
        return any(label == "obj" and (is_array(x) or isinstance(x, Listed)) for label, x in labelled)
    return name in _SIZED_BY_VALUE or any(label == "bins" and isinstance(x, str) for label, x in labelled)


def _complexity(name: str) -> Complexity:
    if name in _LINEAR:
        return Complexity.LINEAR
    return Complexity.EXPONENTIAL if name in _EXPONENTIAL else Complexity.PRODUCT


def call_library(b: Builder, function: Any, name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> Any:
    """Add a call-out to a function that depends only on its arguments, or draws from a generator."""
    if reason := refusal(name):
        raise Unsupported(f"`{name}` {reason}", _REMEDIES.get(reason))
    everything = list(leaves([args, dict(kwargs)]))
    if any(callable(x) and not isinstance(x, type | np.ufunc) for x in everything):
        raise Unsupported(f"`{name}` calls a function that it is given", _REMEDIES["calls a function that it is given"])
    known = _positional_names(function)
    labels = [*(known or ())[: len(args)], *[""] * len(args)]
    args = [_pinned(b, label, x) for label, x in zip(labels, args, strict=False)]
    kwargs = {label: _pinned(b, label, x) for label, x in kwargs.items()}
    by_place = sorted(kwargs.items(), key=lambda item: (*(known or ()), item[0]).index(item[0]))
    labelled = [*zip(labels, args, strict=False), *by_place]
    written = _written(name, labelled)
    library, _, short = name.rpartition(".")
    if name in _ONLY_WRAPPERS and args and is_array(args[0]):
        function = getattr(np.ndarray, short)
    understudy = function
    if library in _DRAWERS and name not in _NEW_GENERATORS:
        understudy = getattr(GENERATORS[_DRAWERS[library]](), _OLD_NAMES.get(name, short))
    if library in ("random", "Random") and any(
        is_array(x) for seq in args if isinstance(seq, tuple | list) for x in seq
    ):
        raise Unsupported(
            f"`{name}` picks among arrays, which is not captured", "draw an index, and take the array with that"
        )
    # Made-up probabilities need not sum to 1, and the type of a choice does not depend on them.
    shown = {label: x for label, x in kwargs.items() if (short, label) != ("choice", "p")}
    by_value = _is_sized_by_value(name, labelled)
    prediction = predict(b, understudy, name, args, shown, by_value=by_value, complexity=_complexity(name))
    written += prediction.changed
    if known is None:  # An `out` passed by position shows only by coming back.
        written += arrays_in(prediction.expected)
    effectful = library in _DRAWERS or any(isinstance(x, Opaque) for x in everything)
    given = add_call(
        b, function, name, args, kwargs, prediction.expected, effectful=effectful, written=written, is_fresh=True
    )
    note_meaning(b, b.region.nodes[-1], name, args, kwargs)
    return given
