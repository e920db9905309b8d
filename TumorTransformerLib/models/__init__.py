"""The networks and the measurement model."""
