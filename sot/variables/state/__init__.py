"""The state of one attempt at tracing: its guards, inputs, heap and effects. It knows only the root Variables."""
