"""Before a study: simulated tables, and what a design can be expected to show."""
