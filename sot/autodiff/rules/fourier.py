"""Fourier transforms and SciPy's symmetric filters, which are linear and so are their own derivatives."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sot.autodiff.errors import NoDerivative
from sot.autodiff.rules.registry import constant, derivative, tangent_of, transpose
from sot.autodiff.terms import Formula, call, where
from sot.ops.arguments import leaves

_ADJOINT_NORM = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}


def _function(name: str) -> Formula:
    module, _, short = name.rpartition(".")
    return getattr(sys.modules[module], short)


def _declare_linear(name: str) -> None:
    @derivative(name)
    def same_call(y: Formula, x: Formula, /, *args: Formula, **kwargs: Formula) -> Formula:
        if any(map(tangent_of, leaves([args, kwargs]))):
            raise NoDerivative(f"`{name}` has a derivative only with respect to its first argument")
        if name.startswith("scipy.ndimage.") and constant(kwargs.get("cval", 0)) != 0:
            raise NoDerivative(f"`{name}` has no derivative with `cval`", "subtract that value first, and add it after")
        return call(y.emitter, _function(name), x.tangent, *args, **kwargs)


class _Transform(NamedTuple):
    kind: str  # The name of its one-dimensional form.
    default_axes: Sequence[int] | None

    def of_one_axis(
        self,
        ct: Formula,
        x: Formula,
        n: object = None,
        axis: Formula = -1,
        norm: str | None = None,
        *,
        workers: object = None,
    ) -> Formula:
        return self.of_axes(ct, x, None if n is None else [n], [axis], norm)

    def of_axes(
        self,
        ct: Formula,
        x: Formula,
        s: Formula = None,
        axes: Formula = None,
        norm: str | None = None,
        *,
        workers: object = None,
    ) -> Formula:
        """The adjoint is the inverse with the other scaling. Half of a spectrum also stands for the other half."""
        given = constant(axes) or self.default_axes or range(-(x.ndim if s is None else len(s)), 0)
        chosen, e = tuple(axis % x.ndim for axis in given), ct.emitter
        last, options = chosen[-1], {"axes": chosen, "norm": _ADJOINT_NORM[norm]}
        if self.kind == "rfft":
            length = x.shape[last] if s is None or s[-1] == -1 else getattr(s[-1], "operand", s[-1])
            found = call(e, np.fft.ifftn, ct.resized(last, length), **options).real
        elif self.kind == "irfft":
            found = call(e, np.fft.rfftn, ct, **options)
            is_single = np.equal(found.iota(last), 0) | np.equal(2 * found.iota(last), ct.wrap(ct.shape[last]))
            found = where(is_single, found, 2 * found)
        else:
            found = call(e, np.fft.ifftn if self.kind == "fft" else np.fft.fftn, ct, **options)
        for axis in chosen:
            found = found.resized(axis, x.shape[axis])
        return found


def _declare_cosine(name: str, inverse: str) -> None:
    @transpose(name)
    def orthogonal(ct: Formula, x: Formula, /, *args: Formula, **kwargs: Formula) -> Formula:
        if kwargs.get("norm") != "ortho" or len(args) > 1 or kwargs.keys() - {"norm", "type", "axis", "axes"}:
            raise NoDerivative(f"`{name}` has no reverse-mode derivative with these arguments", 'pass `norm="ortho"`')
        return call(ct.emitter, _function(inverse), ct, *args, **kwargs)


def _declare_symmetric(name: str, most_args: int) -> None:
    @transpose(name)
    def self_adjoint(ct: Formula, x: Formula, /, *args: Formula, **kwargs: Formula) -> Formula:
        is_symmetric = kwargs.get("mode", "reflect") in ("reflect", "constant", "wrap") and len(args) <= most_args
        if not is_symmetric or kwargs.keys() - {"mode", "sigma", "truncate", "radius", "axis", "axes", "cval"}:
            reason = f"`{name}` has no reverse-mode derivative with these arguments"
            raise NoDerivative(reason, 'use the mode "reflect", "constant" or "wrap", passed by keyword')
        return call(ct.emitter, _function(name), ct, *args, **kwargs)


for _module in ("numpy.fft", "scipy.fft"):
    for _kind in ("fft", "ifft", "rfft", "irfft"):
        for _suffix, _axes in (("", None), ("2", (-2, -1)), ("n", None)):
            _declare_linear(f"{_module}.{_kind}{_suffix}")
            _transform = _Transform(_kind, _axes)
            transpose(f"{_module}.{_kind}{_suffix}")(_transform.of_axes if _suffix else _transform.of_one_axis)
for _kind in ("dct", "dst", "dctn", "dstn"):
    for _name, _inverse in ((_kind, f"i{_kind}"), (f"i{_kind}", _kind)):
        _declare_linear(f"scipy.fft.{_name}")
        _declare_cosine(f"scipy.fft.{_name}", f"scipy.fft.{_inverse}")
for _name, _most_args in (("gaussian_filter", 1), ("gaussian_filter1d", 2), ("laplace", 0)):
    _declare_linear(f"scipy.ndimage.{_name}")
    _declare_symmetric(f"scipy.ndimage.{_name}", _most_args)
