"""Calibrate sensors that stood beside a reference instrument."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from geocal.colocation.campaign import Campaign as Campaign
    from geocal.colocation.campaign_files import calibrate_files as calibrate_files
    from geocal.colocation.campaign_files import read_campaign as read_campaign
    from geocal.colocation.catalogue import MODELS as MODELS
    from geocal.colocation.comparison import Comparison as Comparison
    from geocal.colocation.comparison import compare as compare
    from geocal.colocation.fitting import fit as fit
    from geocal.colocation.model import Model as Model
    from geocal.colocation.model_file import load_model as load_model
    from geocal.colocation.model_file import save_model as save_model
    from geocal.colocation.simulation import simulate_colocation as simulate_colocation

_HOMES = {
    "Campaign": "campaign",
    "Comparison": "comparison",
    "MODELS": "catalogue",
    "Model": "model",
    "calibrate_files": "campaign_files",
    "compare": "comparison",
    "fit": "fitting",
    "load_model": "model_file",
    "read_campaign": "campaign_files",
    "save_model": "model_file",
    "simulate_colocation": "simulation",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Load a public name on first use, so that the hourly job loads only what a model needs."""
    if name == "plots":
        return import_module("geocal.report.colocation_plots")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
