"""Rigid registration across contrasts, exact at the lesion."""
