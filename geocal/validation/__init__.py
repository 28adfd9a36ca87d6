"""Scores, and the folds that make them honest."""

from geocal.validation.folds import FOLDS, fold_of
from geocal.validation.metrics import scores

__all__ = ["FOLDS", "fold_of", "scores"]
