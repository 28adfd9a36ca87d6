"""The default method. docs/method.md gives its equations."""

from geocal.mapping.fusion.model import SensorFusion

__all__ = ["SensorFusion"]
