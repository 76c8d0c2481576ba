"""Facts about a graph that passes ask for. An analysis changes nothing."""
