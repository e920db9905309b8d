"""Recipes, the trainer, saved models, prediction and maps."""
