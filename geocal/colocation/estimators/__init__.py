"""The scikit-learn estimators behind the models, in `geocal.colocation.estimators`.

Sahu's models are tuned on the authors' grids, by absolute error on a random 30% of the training
rows. The Alphasense formulas are for NO2-B43F and OX-B431 cells, and need each cell's sheet:
``--cell no2=225,212,236,216,0.282`` gives the working and auxiliary total zeros and electronic
zeros in mV, then mV/ppb. O₃ needs ``--cell o3=...`` as well.
"""

from geocal.colocation.estimators.alphasense import Alphasense
from geocal.colocation.estimators.base import Regressor
from geocal.colocation.estimators.blend import Blend, Floored
from geocal.colocation.estimators.kernels import (
    Clusters,
    KernelRidge,
    NadarayaWatson,
    Neighbours,
    Nystroem,
)
from geocal.colocation.estimators.parametric import (
    Gaussian,
    Lasso,
    Network,
    Polynomial,
    RootLog,
    Stepwise,
    Unchanged,
)
from geocal.colocation.estimators.trees import Boosted, Forest, Hybrid, Tree

__all__ = [
    "Alphasense",
    "Blend",
    "Boosted",
    "Clusters",
    "Floored",
    "Forest",
    "Gaussian",
    "Hybrid",
    "KernelRidge",
    "Lasso",
    "NadarayaWatson",
    "Neighbours",
    "Network",
    "Nystroem",
    "Polynomial",
    "Regressor",
    "RootLog",
    "Stepwise",
    "Tree",
    "Unchanged",
]
