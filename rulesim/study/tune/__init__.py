"""A search for the values that meet targets, fit data, or make a metric as good as it can be."""
