"""Calibrate sensors that stood beside a reference instrument."""

from geocal.colocation.campaign import Campaign
from geocal.colocation.catalogue import MODELS
from geocal.colocation.model import Model, fit
from geocal.colocation.simulation import simulate_colocation
from geocal.colocation.storage import load_model, save_model

__all__ = ["MODELS", "Campaign", "Model", "fit", "load_model", "save_model", "simulate_colocation"]
