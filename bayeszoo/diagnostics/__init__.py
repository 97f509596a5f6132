"""From a trace to intervals, a verdict and checks. They know nothing of models or samplers."""
