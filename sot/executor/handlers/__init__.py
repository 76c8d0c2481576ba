"""One handler for each neutral opcode. Importing a topic registers its handlers."""

from sot.executor.handlers import control, data, names, patterns
from sot.executor.handlers.registry import HANDLERS

__all__ = ["HANDLERS"]

TOPICS = (control, data, names, patterns)
