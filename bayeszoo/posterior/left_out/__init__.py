"""Leave-one-out where reweighting the draws is not enough: its repairs, and whole groups."""
