"""Figures of a mixture."""
