"""`rulesim sweep`: runs a model at many points, and finds which params matter."""
