"""The run folder and its zarr layout."""
