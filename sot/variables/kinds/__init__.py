"""The Variables: one class for each kind of value, with its slots in the heap and the way to make it real."""
