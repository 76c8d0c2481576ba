"""Bounds on tracing. Past one, the code runs plain and the report says which."""

INLINE_DEPTH = 40
NODES = 20_000
FUNCTION_INSTRUCTIONS = 20_000
FUNCTION_LOCALS = 512
INSTRUCTIONS = 400_000
DERIVATIVE_INSTRUCTIONS = 5_000_000
INSTRUCTIONS_WITHOUT_NODES = 30_000
INSTRUCTIONS_PER_NODE = 100
SECONDS = 20.0
CONTAINER_ITEMS = 4096
UNROLLED_TRIPS = 512
UNROLLED_NODES = 4000
MANY_ITEMS, CONTAINER_NODES = 16, 6000  # Past both, a loop over a container is not unrolled.
COPIED_OBJECTS = 64  # Each is checked against the others for being the same object.
NESTING = 16
ALTERNATIVES = 6
SPLITS = 256  # The branches into which one instruction may be split by the types of its operands.
TRANSLATIONS = 16

# A longer list of numbers is data: it is read at run time, and not guarded item by item.
SHORT_LIST = 16
