"""Marginal means, and contrasts between them."""
