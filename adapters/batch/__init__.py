"""Scores any amount of input in bounded memory: on this process, on every core, or on a Dask cluster."""
