"""Frozen settings that, with a Design, build a PyMC model."""
