"""CSV, Excel and Parquet in; CSV out."""
