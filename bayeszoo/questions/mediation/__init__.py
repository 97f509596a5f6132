"""Natural direct and indirect effects, from the parts of a `Joint` fit."""
