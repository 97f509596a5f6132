"""Where models, samplers and diagnostics meet. `Fit` is the public face of this package."""
