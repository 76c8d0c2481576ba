"""The bodies of Python's own numbers, for one lane. `sot.ops.numbers` is their interface."""

from sot.ops.scalar_math.python import complexes, floats, integers, maths

# Importing a topic declares its rules.
TOPICS = complexes, floats, integers, maths
