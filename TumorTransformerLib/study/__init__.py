"""Cohort intake, the study folder, prepared arrays and folds."""
