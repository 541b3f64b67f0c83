"""Reads CSV, Excel and Parquet, and writes CSV and Parquet. `reader.py` lists the steps of reading."""
