"""Cohorts of real patients, and the making of models from them."""
