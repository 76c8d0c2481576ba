"""Why a derivative cannot be had."""

from __future__ import annotations

import linecache

from sot.ir.graph import Location

_OWN_FOLDER = __file__.rpartition("autodiff")[0]
FOR_OPAQUE_CODE = (
    "write it with NumPy's operations, give it a derivative with `sot.custom_vjp`, "
    "or wrap its arguments in `sot.stop_gradient` if it should count as a constant"
)


class GradientError(Exception):
    """A derivative cannot be computed. The message has the line, the reason and a remedy."""

    __module__ = "sot"


def refusal(where: Location | None, reason: str, remedy: str = FOR_OPAQUE_CODE) -> GradientError:
    lines = ["cannot differentiate"]
    if where is not None and not where.filename.startswith(_OWN_FOLDER):
        lines = [f"{where.filename}:{where.line} in {where.function}: cannot differentiate"]
        source = linecache.getline(where.filename, where.line).strip()
        lines += [f"    {source}"] if source else []
    return GradientError("\n".join([*lines, f"  reason: {reason}", f"  remedy: {remedy}"]))


class NoDerivative(Exception):
    """A rule does not cover this use of its operation. Whoever applies the rule adds the line."""

    def __init__(self, reason: str, remedy: str = FOR_OPAQUE_CODE) -> None:
        self.reason, self.remedy = reason, remedy

    def at(self, where: Location | None) -> GradientError:
        return refusal(where, self.reason, self.remedy)
