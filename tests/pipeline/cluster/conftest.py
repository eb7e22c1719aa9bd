from tests.support.cluster import tiny_site  # noqa: F401
