"""Matplotlib figures, each of which stands alone."""
