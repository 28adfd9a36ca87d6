"""Scores, and the folds that make them honest."""

from geocal.validation.metrics import scores

__all__ = ["scores"]
