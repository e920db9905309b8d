"""Geometry, reading, registration, crops and intensities."""
