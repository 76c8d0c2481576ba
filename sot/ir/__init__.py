"""The graph: types, symbolic sizes, nodes, regions, and the builder that makes them."""
