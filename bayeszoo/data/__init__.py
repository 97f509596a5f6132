"""Tables, formulas and the Design that turns them into arrays."""
