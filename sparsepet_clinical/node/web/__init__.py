"""The status page, `/healthz` and `/metrics`."""
