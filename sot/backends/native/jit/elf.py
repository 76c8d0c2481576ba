"""Reads which symbols an ELF object needs. LLVM adds calls that no module names, such as `memcpy` and stack probes."""

import struct

_HEADER = struct.Struct("<40xQ12xH")  # The offset of the sections, and their number.
_SECTION = struct.Struct("<4xI16xQQI20x")  # Its type, offset and size, and the section that holds its names.
_SYMBOL = struct.Struct("<I2xH16x")  # The offset of its name, and the section that defines it.
_SYMBOL_TABLE = 2


def undefined_symbols(image: bytes) -> list[str]:
    """An object in another format has none that we can tell."""
    if not image.startswith(b"\x7fELF"):
        return []
    start, count = _HEADER.unpack_from(image)
    sections = list(_SECTION.iter_unpack(image[start : start + count * _SECTION.size]))
    _, offset, size, names = next(section for section in sections if section[0] == _SYMBOL_TABLE)
    symbols = _SYMBOL.iter_unpack(image[offset : offset + size])
    starts = [sections[names][1] + name for name, section in symbols if name and not section]
    return [image[first : image.index(0, first)].decode() for first in starts]
