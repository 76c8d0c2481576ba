"""The base of every layer: its weights and sublayers, its mode, and its hooks."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from sot.deferred import Deferred
from sot.nn import checkpoints

Array: TypeAlias = NDArray[Any]
T = TypeVar("T")


class Buffer:
    """Assign `Buffer(array)` to a layer's attribute for state that is saved, but is not a parameter."""

    def __init__(self, array: Array | None, persistent: bool = True) -> None:
        if array is not None and not isinstance(array, np.ndarray):
            raise TypeError(f"a buffer is a NumPy array or None, not a {type(array).__name__}")
        self.array, self.persistent = array, persistent


class HookHandle:
    """A hook on a layer, until `remove()` or the end of a `with` block."""

    with_kwargs = always_call = False  # For a pickle that has neither.

    def __init__(
        self, layer: Layer, hook: Callable[..., Any], with_kwargs: bool = False, always_call: bool = False
    ) -> None:
        if not callable(hook):
            raise TypeError(f"a hook must be callable, and a {type(hook).__name__} is not")
        self.layer, self.hook, self.with_kwargs, self.always_call = layer, hook, with_kwargs, always_call

    def remove(self) -> None:
        layer = self.layer
        layer._pre_hooks = tuple([handle for handle in layer._pre_hooks if handle is not self])
        layer._post_hooks = tuple([handle for handle in layer._post_hooks if handle is not self])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


class Layer:
    """Subclass it and define `forward`.

    An attribute that holds a layer is a sublayer. One that holds an array is a parameter, unless it was assigned
    as a `Buffer`, or its name starts with an underscore. Both are read back as they are.
    """

    # An instance replaces these and never changes them, so they work before, or without, `__init__`.
    training = True
    _pre_hooks: tuple[HookHandle, ...] = ()
    _post_hooks: tuple[HookHandle, ...] = ()
    _buffers: Mapping[str, bool] = {}  # Whether each is saved.
    _optional_keys: tuple[str, ...] = ()  # Arrays that a checkpoint may leave out.

    def forward(self, *inputs: Any, **options: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define forward()")

    def __call__(self, /, *inputs: Any, **options: object) -> Any:
        for value in (*inputs, *options.values()):
            if isinstance(value, Deferred):
                return value.defer(self, inputs, options, self._run)
        return self._run(*inputs, **options)

    def _run(self, /, *inputs: object, **options: object) -> Any:
        for handle in self._pre_hooks:
            replaced = handle.hook(self, inputs, options) if handle.with_kwargs else handle.hook(self, inputs)
            if replaced is not None and handle.with_kwargs:
                inputs, options = replaced
            elif replaced is not None:
                inputs = replaced if isinstance(replaced, tuple) else (replaced,)
        insistent = [handle for handle in self._post_hooks if handle.always_call]
        if not insistent:
            return self._after(self._post_hooks, inputs, options, self.forward(*inputs, **options))
        try:
            output = self.forward(*inputs, **options)
        except Exception:
            self._after(insistent, inputs, options, None)
            raise
        return self._after(self._post_hooks, inputs, options, output)

    def _after(self, hooks: Iterable[HookHandle], inputs: object, options: object, output: object) -> object:
        for handle in hooks:
            given = (inputs, options, output) if handle.with_kwargs else (inputs, output)
            replaced = handle.hook(self, *given)
            if replaced is not None:
                output = replaced
        return output

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookHandle:
        """`hook(layer, inputs)` runs before `forward`. A result other than None replaces the inputs.

        `with_kwargs`: it is `hook(layer, inputs, keywords)`, and a result replaces both.
        """
        handle = HookHandle(self, hook, with_kwargs)
        self._pre_hooks = (handle, *self._pre_hooks) if prepend else (*self._pre_hooks, handle)
        return handle

    def register_forward_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> HookHandle:
        """`hook(layer, inputs, output)` runs after `forward`. A result other than None replaces the output.

        `with_kwargs`: the keywords come before the output. `always_call`: if `forward` raises, the output is None.
        """
        handle = HookHandle(self, hook, with_kwargs, always_call)
        self._post_hooks = (handle, *self._post_hooks) if prepend else (*self._post_hooks, handle)
        return handle

    def register_forward_post_hook(self, hook: Callable[[Any, tuple[Any, ...], Any], Any]) -> HookHandle:
        """Paddle's name for `register_forward_hook`."""
        return self.register_forward_hook(hook)

    def __setattr__(self, name: str, value: object) -> None:
        if isinstance(value, Buffer):
            object.__setattr__(self, "_buffers", {**self._buffers, name: value.persistent})
            value = value.array
        object.__setattr__(self, name, value)

    def register_buffer(self, name: str, array: Array | None, persistent: bool = True) -> None:
        setattr(self, name, Buffer(array, persistent))

    def train(self, mode: bool = True) -> Self:
        """Set the mode of this layer and all below it."""
        if not isinstance(mode, bool):
            raise TypeError(f"the mode is True or False, not a {type(mode).__name__}")
        self.training = mode
        for _, child in self.named_children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def named_children(self) -> Iterator[tuple[str, Layer]]:
        return iter(attributes_of(self, Layer))

    def named_layers(self, prefix: str = "") -> Iterator[tuple[str, Layer]]:
        """This layer and all below it. One that is shared comes under each of its names."""
        return iter(self._add_layers(prefix, []))

    def _add_layers(self, prefix: str, found: list[tuple[str, Layer]]) -> list[tuple[str, Layer]]:
        """A gradient traces these walks, and lists trace far faster than nested generators."""
        found.append((prefix, self))
        for name, child in self.named_children():
            child._add_layers(f"{prefix}.{name}" if prefix else name, found)
        return found

    def _arrays(self, *, parameters: bool, buffers: bool) -> list[tuple[str, Layer, str, Array]]:
        """For each: its key, its layer, its name there, and the array."""
        found = []
        for prefix, layer in self.named_layers():
            for name, value in attributes_of(layer, np.ndarray):
                if buffers if name in layer._buffers else parameters and name[:1] != "_":
                    found.append((f"{prefix}.{name}" if prefix else name, layer, name, value))
        return found

    def named_parameters(self) -> Iterator[tuple[str, Array]]:
        """An array that is shared comes once, under its first name."""
        return _distinct(self._arrays(parameters=True, buffers=False))

    def _parameters(self) -> list[tuple[str, Layer, str, Array]]:
        """As `_arrays`, for each place that holds a parameter. One that is shared has its first key in all."""
        found = self._arrays(parameters=True, buffers=False)
        firsts = first_positions([each[3] for each in found])
        return [(found[first][0], *each[1:]) for first, each in zip(firsts, found, strict=True)]

    def named_buffers(self) -> Iterator[tuple[str, Array]]:
        return _distinct(self._arrays(parameters=False, buffers=True))

    def parameters(self) -> Iterator[Array]:
        return (array for _, array in self.named_parameters())

    def state_dict(self) -> dict[str, Array]:
        """The parameters and the saved buffers themselves, not copies, by their dotted names."""
        found = self._arrays(parameters=True, buffers=True)
        return {key: array for key, layer, name, array in found if layer._buffers.get(name, True)}

    def load_state_dict(self, state_dict: Mapping[str, object], strict: bool = True) -> checkpoints.Unmatched:
        """Copy a checkpoint into the weights, which keep their dtypes. If it does not fit, nothing changes.

        Unless `strict`, missing and unexpected keys are returned and not refused.
        """
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"a checkpoint maps names to arrays, and a {type(state_dict).__name__} does not")
        layers, weights = dict(self._stored_layers("", "", state_dict)), {}
        for key, array in self.state_dict().items():
            prefix, _, name = key.rpartition(".")
            stored, layer = layers.get(prefix, (prefix, self))
            if _joined(stored, name) in state_dict or name not in layer._optional_keys:
                weights[_joined(stored, name)] = array
        return checkpoints.load(type(self).__name__, weights, state_dict, strict)

    def _stored_layers(
        self, prefix: str, stored: str, keys: Collection[str]
    ) -> Iterator[tuple[str, tuple[str, Layer]]]:
        """As `named_layers`, with each layer's prefix in a checkpoint that has these keys."""
        yield prefix, (stored, self)
        names = self._stored_names(stored, keys)
        for name, child in self.named_children():
            yield from child._stored_layers(_joined(prefix, name), _joined(stored, names.get(name, name)), keys)

    def _stored_names(self, prefix: str, keys: Collection[str]) -> Mapping[str, str]:
        """The names that a checkpoint with these keys has for the children, where they are not ours."""
        return {}

    def extra_repr(self) -> str:
        """What the layer's `repr` shows of its settings."""
        simple = (bool, int, float, str, tuple)
        settings = [(name, x) for name, x in self.__dict__.items() if name != "training" and not name.startswith("_")]
        return ", ".join(f"{name}={value!r}" for name, value in settings if isinstance(value, simple))

    def __repr__(self) -> str:
        settings = self.extra_repr()
        children = [f"({name}): {child!r}" for name, child in self.named_children()]
        if not children:
            return f"{type(self).__name__}({settings})"
        body = textwrap.indent("\n".join([settings, *children] if settings else children), "  ")
        return f"{type(self).__name__}(\n{body}\n)"


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def attributes_of(layer: Layer, cls: type[T]) -> list[tuple[str, T]]:
    """Its own attributes that hold an instance of the class. A trace finds them without simulating this loop."""
    return [(name, value) for name, value in layer.__dict__.items() if isinstance(value, cls)]


def first_positions(arrays: list[Array]) -> list[int]:
    """Where each first appears. A trace guards only which are the same object, where `id` would pin each one."""
    first: dict[int, int] = {}
    return [first.setdefault(id(array), position) for position, array in enumerate(arrays)]


def _distinct(found: list[tuple[str, Layer, str, Array]]) -> Iterator[tuple[str, Array]]:
    firsts = first_positions([each[3] for each in found])
    return iter([(found[n][0], found[n][3]) for n, first in enumerate(firsts) if n == first])
