"""Automatic differentiation, from graph to graph.

The tracer marks a *span* of nodes (`markers`), and `expand` puts its derivative in place of the marks. Forward mode is
`linearise`, which adds the *linear* nodes that compute tangents. Reverse mode is `transpose`, which runs those
backwards. So an operation needs one rule, its derivative, and only linear operations need a second, their transpose.
"""
