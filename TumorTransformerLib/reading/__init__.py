"""Annotation, reader studies, the BI-RADS rule set and agreement."""
