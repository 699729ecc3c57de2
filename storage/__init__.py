"""Run directories in Parquet, and their export to MLflow."""
