"""The workloads of `several_outcomes.py`. Each file has its own, by name, in `WORKLOADS`."""
