"""What a layer has to know of a static program."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class Deferred:
    """A value that does not exist yet. A layer that is given one hands it the whole call."""

    __slots__ = ()

    def defer(
        self, callee: object, args: tuple[object, ...], kwargs: dict[str, Any], direct: Callable[..., Any]
    ) -> Any:
        """Record `callee(*args, **kwargs)` as one step. Where that cannot be done, give `direct(*args, **kwargs)`."""
        raise NotImplementedError
