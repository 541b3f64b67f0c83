"""The steps that every recipe shares, from checking a dataset to one whole fit."""
