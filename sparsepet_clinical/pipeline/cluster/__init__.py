"""Running jobs on a Dask cluster over shared storage. Only `connection` imports Dask on the client."""
