"""Finite mixtures of a regression."""
