"""Questions about the components of a mixture."""
