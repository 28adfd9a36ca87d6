"""Calibrate sensors that stood beside a reference instrument.

`report` and `plots` are not imported here, since they need matplotlib.
"""

from geocal.colocation.campaign import Campaign
from geocal.colocation.catalogue import MODELS
from geocal.colocation.comparison import Comparison, compare
from geocal.colocation.files import calibrate_files, read_campaign
from geocal.colocation.model import Model, fit
from geocal.colocation.simulation import simulate_colocation
from geocal.colocation.storage import load_model, save_model

__all__ = [
    "MODELS",
    "Campaign",
    "Comparison",
    "Model",
    "calibrate_files",
    "compare",
    "fit",
    "load_model",
    "read_campaign",
    "save_model",
    "simulate_colocation",
]
