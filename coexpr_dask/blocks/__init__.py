"""The engine: a memory plan, stages on Dask, and Zarr stores that are safe to interrupt."""
