"""Folders to report on, and ways to read a report."""

import html
import re

import numpy as np

from geocal.publish import OutputFolder, write_hour
from geocal.settings import Region


def publish(result, path, products=("raster", "points"), **settings):
    folder = OutputFolder(path / "out")
    region = Region(products=products, pollutant=result.pollutant.name, **settings)
    write_hour(result, folder, region)
    return folder


def words(path):
    """What a reader sees, with single spaces between elements."""
    body = path.read_text(encoding="utf-8").split("<body>")[1]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def panels(figure):
    return [part.axes[0] for part in figure.subfigs]


def dots(axes):
    """x, y and colour value of everything scattered on a map."""
    drawn = [layer for layer in axes.collections if len(layer.get_offsets())]
    return np.concatenate([np.column_stack([d.get_offsets(), d.get_array()]) for d in drawn])
