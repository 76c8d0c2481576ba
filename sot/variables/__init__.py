"""What the executor computes with, in layers: the trace's `state`, the `kinds` of Variable, `semantics`, `builtins`."""
