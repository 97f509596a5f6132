"""Do the 95% intervals of answers hold the truth? docs/coverage.md gives the method."""
