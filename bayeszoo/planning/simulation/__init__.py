"""Tables simulated from a model and the true values of its parameters."""
