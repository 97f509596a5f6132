"""PyTensor graphs as fast NumPy functions, and what a model tells a sampler."""
