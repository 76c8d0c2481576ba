"""How LLVM has to make object code, and to link it, so that it can run in this process."""

from typing import NamedTuple


class Linking(NamedTuple):
    """The first three are as LLVM spells them. Its older linker is used where it has no JITLink."""

    triple_suffix: str
    code_model: str
    relocation_model: str
    has_jitlink: bool
