"""Proving a model on a site's own patients: validation, recalibration and replay."""
