"""Text files, workbooks and DataFrames, as columns of values."""
