"""Facts about the CPU that we compile for."""

import functools
from dataclasses import dataclass

import llvmlite.binding as llvm

from sot import system

_USUAL_CACHE_BYTES = {1: 32 << 10, 2: 512 << 10}


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    feature_string: str  # As LLVM spells it, with the absent features too.
    l1_bytes: int
    l2_bytes: int
    llvm_version: tuple[int, ...] = llvm.llvm_version_info

    @functools.cached_property
    def features(self) -> frozenset[str]:
        return frozenset(word[1:] for word in self.feature_string.split(",") if word.startswith("+"))

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def has_fma(self) -> bool:
        return not self.is_x86 or "fma" in self.features

    @property
    def divides_slowly(self) -> bool:
        """Whether a vector's division takes longer than a dozen other instructions, as on Intel's widest vectors."""
        return "avx512f" in self.features and not self._is_zen

    @property
    def needs_prefetches(self) -> bool:
        """Whether a loop that streams through memory gains by asking ahead. On AMD's Zen that only costs time."""
        return not self._is_zen

    @property
    def _is_zen(self) -> bool:
        return self.cpu.startswith("znver")

    @property
    def vector_bytes(self) -> int:
        return 64 if "avx512f" in self.features else 32 if "avx" in self.features else 16

    @property
    def vector_registers(self) -> int:
        return 16 if self.is_x86 and "avx512f" not in self.features else 32


@functools.cache
def host() -> Target:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()  # For inline assembly.
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # Some systems do not say. The CPU's name then implies them.
        features = ""
    caches = _USUAL_CACHE_BYTES | system.data_cache_bytes()
    triple = llvm.get_process_triple() + system.LINKING.triple_suffix
    return Target(triple, llvm.get_host_cpu_name(), features, caches[1], caches[2])
