"""Work on top of fits: decisions, comparisons, and anything that refits."""
