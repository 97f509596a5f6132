"""The workloads of `dependence.py`, and the same models written by hand."""
