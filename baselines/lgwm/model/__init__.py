"""The network, its stored weights, and inference."""
