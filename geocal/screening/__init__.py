"""A flag and a reason for each reading. Nothing is dropped."""

from geocal.screening.basic import locate

__all__ = ["locate"]
