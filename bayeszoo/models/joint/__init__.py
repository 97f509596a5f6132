"""Regressions of several responses on one table, and what ties them together."""
