"""A curve with named parameters, as in dose–response, growth and kinetics."""
