"""Validated settings. The region file, the flags and the Python API all fill these models."""

from geocal.settings.files import FileOptions
from geocal.settings.method import MethodSettings
from geocal.settings.region import Region
from geocal.settings.webmap import MapSettings

__all__ = ["FileOptions", "MapSettings", "MethodSettings", "Region"]
