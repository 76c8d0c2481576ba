"""The methods of real containers. Importing a topic registers its handlers."""

from sot.variables.builtins.in_place import buffers, heaps, inputs, keyed, ordered, sets, strings, twister

TOPICS = buffers, heaps, inputs, keyed, sets, ordered, strings, twister
