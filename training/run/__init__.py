"""Runs one recipe, or rebuilds every shipped model."""
