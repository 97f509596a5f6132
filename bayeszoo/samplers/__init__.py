"""Frozen settings that turn a Target into draws. They know nothing of the zoo."""
