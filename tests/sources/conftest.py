from tests.runner.conftest import home

__all__ = ["home"]
