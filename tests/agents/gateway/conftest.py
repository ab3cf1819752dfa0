from tests.support.gateway import connect, way  # noqa: F401 - fixtures
