"""Call-outs: calls that stay in the graph as one node, which Python performs."""
