"""Figures of a planned study."""
