"""What is kept on disk: output folders, the sweep store, CSV and Parquet."""
