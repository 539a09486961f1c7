"""Where tiles are computed and kept: the work folder, local workers and Dask."""
