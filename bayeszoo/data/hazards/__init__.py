"""Times to an event under several hazards: one for each cause, in each stratum."""
