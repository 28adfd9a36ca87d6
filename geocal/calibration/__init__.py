"""Pair stations with sensors, and regress the one on the other."""

from geocal.calibration.kernel import GaussianGWR
from geocal.calibration.linear import GlobalLinear
from geocal.calibration.pairing import nearest_station, pair

__all__ = ["GaussianGWR", "GlobalLinear", "nearest_station", "pair"]
