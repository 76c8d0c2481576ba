"""Graph-to-graph passes, and the manager that runs them."""
