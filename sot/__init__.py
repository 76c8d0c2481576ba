"""Captures ordinary NumPy code from its bytecode, and compiles it to native code."""

from sot import _startup

# A script that `python -m sot` runs should not wait for the compiler's import, nor find NumPy loaded, until it is hot.
if not _startup.is_command():
    _startup.check_not_shadowed()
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
    from sot.variables import layers as _layer_variables  # noqa: F401  # It teaches the tracer about layers.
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


def load_ipython_extension(shell: object) -> None:
    """`%load_ext sot` calls this, which adds the cell magic `%%sot`."""
    from sot.runtime.script.magic import register  # Loads IPython.

    register(shell)
