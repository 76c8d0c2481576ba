"""Layers that hold other layers in order."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, Self, overload

from sot.nn.layer import Layer


class Container(Layer):
    """Its members are named by position, unless it was given `_names`. A change replaces the tuples."""

    _members: tuple[Layer, ...] = ()
    _names: tuple[str, ...] | None = None
    _origins: tuple[int, ...] | None = None  # For a slice, its members' positions in the whole.

    def _hold(self, members: Iterable[Layer], names: Iterable[str] | None = None) -> None:
        members = tuple(members)
        for member in members:
            if not isinstance(member, Layer):
                raise TypeError(f"a {type(self).__name__} holds layers, not a {type(member).__name__}")
        self._members, self._names = members, None if names is None else tuple(names)

    def named_children(self) -> Iterator[tuple[str, Layer]]:
        names = map(str, range(len(self._members))) if self._names is None else self._names
        return iter([*zip(names, self._members, strict=True), *super().named_children()])

    def __len__(self) -> int:
        return len(self._members)

    def __iter__(self) -> Iterator[Layer]:
        return iter(self._members)

    def __reversed__(self) -> Iterator[Layer]:
        return reversed(self._members)

    @overload
    def __getitem__(self, index: int) -> Layer: ...
    @overload
    def __getitem__(self, index: slice) -> Container: ...
    def __getitem__(self, index: int | slice) -> Layer:
        if not isinstance(index, slice):
            return self._members[self._position(index)]
        part = Sequential() if isinstance(self, Sequential) else LayerList()
        part._hold(self._members[index], None if self._names is None else self._names[index])
        part._origins = (self._origins or tuple(range(len(self._members))))[index]
        part.training = self.training
        return part

    def _stored_names(self, prefix: str, keys: Collection[str]) -> Mapping[str, str]:
        """We number a slice's members from 0, and PyTorch's `Sequential` keeps their numbers. The better fit wins."""
        if self._origins is None or self._names is not None:
            return {}
        start = f"{prefix}." if prefix else ""
        stored = {key.removeprefix(start).partition(".")[0] for key in map(str, keys) if key.startswith(start)}
        kept = {str(n): str(origin) for n, origin in enumerate(self._origins) if self._members[n].state_dict()}
        is_ours = stored == kept.keys() or len(stored & kept.keys()) > len(stored & set(kept.values()))
        return {} if is_ours else kept

    def _position(self, index: int) -> int:
        if not -len(self._members) <= index < len(self._members):
            raise IndexError(f"index {index} is out of range for {len(self._members)} layers")
        return index + len(self._members) if index < 0 else index

    def __setitem__(self, index: int, layer: Layer) -> None:
        position = self._position(index)
        self._hold((*self._members[:position], layer, *self._members[position + 1 :]), self._names)

    def __delitem__(self, index: int | slice) -> None:
        kept = list(range(len(self._members)))
        del kept[index if isinstance(index, slice) else self._position(index)]
        self._hold([self._members[n] for n in kept], None if self._names is None else [self._names[n] for n in kept])
        self._origins = None

    def insert(self, index: int, layer: Layer) -> Self:
        names = self._names
        if names is not None:
            unused = next(name for name in map(str, range(len(names), 2 * len(names) + 1)) if name not in names)
            names = (*names[:index], unused, *names[index:])
        self._hold((*self._members[:index], layer, *self._members[index:]), names)
        self._origins = None
        return self

    def append(self, layer: Layer) -> Self:
        return self.insert(len(self._members), layer)

    def extend(self, layers: Iterable[Layer]) -> Self:
        for layer in tuple(layers):
            self.append(layer)
        return self


class LayerList(Container):
    """A list of sublayers. It is not called itself."""

    def __init__(self, layers: Iterable[Layer] = ()) -> None:
        self._hold(layers)


class Sequential(Container):
    """Calls its layers in turn. Given one dict of them, it names them by its keys, which are also attributes."""

    def __init__(self, *layers: Layer | Mapping[str, Layer]) -> None:
        given: Any = layers
        if len(layers) == 1 and isinstance(layers[0], dict):
            self._hold(layers[0].values(), layers[0])
        else:
            self._hold(given)

    def __getattr__(self, name: str) -> Layer:
        if self._names is None or name not in self._names:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return self._members[self._names.index(name)]

    def __setattr__(self, name: str, value: Any) -> None:
        if self._names is not None and name in self._names:
            self[self._names.index(name)] = value
        else:
            super().__setattr__(name, value)

    def forward(self, input: Any) -> Any:
        for layer in self._members:
            input = layer(input)
        return input
