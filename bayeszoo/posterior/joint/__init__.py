"""The posterior of several responses, and the view of it that each one has."""
