"""Captures ordinary NumPy code from its bytecode, and compiles it to native code."""

from sot import _shadowing  # noqa: F401

# isort: split
from sot import annotations, compat, nn, optim, psdb, static
from sot.autodiff.errors import GradientError
from sot.compat.routing import disable_compat, enable_compat
from sot.conventions import equal, max, median, min, nanmedian, slogdet, sort, split, unique
from sot.export import ExportError, export_onnx
from sot.gradients import custom_vjp, grad, hessian, jacobian, jvp, stop_gradient, value_and_grad, vjp
from sot.ops.api import register_op
from sot.report.events import BreakGraphError, VerificationError
from sot.runtime.api import disable, explain, reset, stats, symbolic_translate
from sot.specs import InputSpec
from sot.variables import layers as _layer_variables  # noqa: F401  # Importing it teaches the tracer about layers.
from sot.wrapper import TensorWrapper

__all__ = [
    "BreakGraphError",
    "ExportError",
    "GradientError",
    "InputSpec",
    "TensorWrapper",
    "VerificationError",
    "annotations",
    "compat",
    "custom_vjp",
    "disable",
    "disable_compat",
    "enable_compat",
    "equal",
    "explain",
    "export_onnx",
    "grad",
    "hessian",
    "jacobian",
    "jvp",
    "max",
    "median",
    "min",
    "nanmedian",
    "nn",
    "optim",
    "psdb",
    "register_op",
    "reset",
    "slogdet",
    "sort",
    "split",
    "static",
    "stats",
    "stop_gradient",
    "symbolic_translate",
    "unique",
    "value_and_grad",
    "vjp",
]
