"""The classical counterparts of the zoo."""
