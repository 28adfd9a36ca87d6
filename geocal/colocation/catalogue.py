"""Every model, by name: where it comes from, which inputs it takes and what fits them."""

import re
from collections.abc import Callable
from difflib import get_close_matches
from functools import partial
from typing import NamedTuple

import numpy as np

from geocal.colocation import estimators as es
from geocal.colocation.calibrator import Features, InputTerm
from geocal.colocation.campaign import Campaign
from geocal.colocation.estimators.blend import WILD, usual_range
from geocal.colocation.roles import AUXILIARIES, sensor_columns
from geocal.colocation.rows import mixes_devices
from geocal.errors import InputError
from geocal.pollutants import conversion

Design = tuple[Features, es.Regressor]
Selection = Callable[[Campaign], list[InputTerm]]
ALPHASENSE = ("as1", "as2", "as3", "as4")
# Cells take minutes to follow the air and hours to get over a change in humidity.
HALF_LIVES_S = (300, 1800, 7200, 28_800)


class Recipe(NamedTuple):
    """An entry of `MODELS`: whose model it is, what it does in a line, and how to set it up.

    `design` gives a campaign's features and an estimator for them, or raises `InputError` if the
    campaign lacks what the model needs.
    """

    source: str
    summary: str
    design: Callable[[Campaign], Design]


def _column(campaign: Campaign, role: str) -> str:
    if role not in campaign.roles:
        raise InputError(
            f'no input is known to be {role}; name one with `roles={{"{role}": COLUMN}}`'
        )
    return campaign.roles[role]


def _net(campaign: Campaign, role: str) -> InputTerm:
    """A role's input; for a cell with two electrodes, their difference."""
    column = _column(campaign, role)
    roles = campaign.roles
    auxiliaries = (roles.get(aux) for gas, aux in AUXILIARIES.items() if roles.get(gas) == column)
    return InputTerm(column, next(auxiliaries, None))


def _playing(*roles: str, optional: tuple[str, ...] = (), only: str | None = None) -> Selection:
    """The inputs with these roles, for a model of the pollutant `only`."""

    def select(campaign: Campaign) -> list[InputTerm]:
        if only and campaign.pollutant != only:
            raise InputError(
                f'it is for {only}; if the reference is that, give `pollutant="{only}"`'
            )
        if len({_column(campaign, role) for role in roles}) < len(roles):
            raise InputError(f"it needs a different input for each of {', '.join(roles)}")
        present = [role for role in optional if role in campaign.roles]
        return list(dict.fromkeys(_net(campaign, role) for role in (*roles, *present)))

    return select


def _given(campaign: Campaign) -> list[InputTerm]:
    return [InputTerm(name) for name in campaign.inputs]


def _augmented(campaign: Campaign) -> list[InputTerm]:
    """Every input, and each difference between electrodes that is not already among them."""
    table = campaign.inputs.iloc[campaign.complete]
    terms = _given(campaign)
    for net in (_net(campaign, gas) for gas in AUXILIARIES if gas in campaign.roles):
        if net.minus:
            difference = table[net.column] - table[net.minus]
            if not any(np.allclose(difference, values) for _, values in table.items()):
                terms.append(net)
    return terms


def _limited(campaign: Campaign) -> list[InputTerm]:
    """The gas's own signal and the weather. O₃ cells also answer to NO₂, so they get both."""
    other = ("no2",) if campaign.pollutant == "o3" else ()
    return _playing("signal", optional=(*other, "temperature", "rh"))(campaign)


def _voltages(campaign: Campaign) -> list[InputTerm]:
    names = sensor_columns(campaign.inputs.columns, campaign.roles)
    return [InputTerm(name) for name in names] or _given(campaign)


def _own_cell(campaign: Campaign) -> list[InputTerm]:
    """The weather, the gas's electrodes and their difference."""
    net, *weather = _playing("signal", optional=("temperature", "rh"))(campaign)
    return list(dict.fromkeys([*weather, *(InputTerm(name) for name in net if name), net]))


def _root_log(campaign: Campaign) -> list[InputTerm]:
    wind = ("wind_speed", "wind_direction")
    roles = ("no2", "o3", "rh", "temperature", *(wind if {*wind} <= {*campaign.roles} else ()))
    return _playing(*roles, only="no2")(campaign)


def _recipe(
    source: str,
    summary: str,
    kind: type[es.Regressor] = es.Polynomial,
    on: Selection = _augmented,
    **settings: object,
) -> Recipe:
    return Recipe(source, summary, lambda each: (Features(on(each)), kind(**settings)))


_malings = partial(_recipe, "Malings")
_sahu = partial(_recipe, "Sahu")


def _auto(campaign: Campaign) -> Design:
    terms = _augmented(campaign)
    present = Features(terms).matrix(campaign.columns.dropna())
    believable = np.column_stack(usual_range(present, WILD)).tolist()
    # Only the memories that rows this far apart can resolve. Daily means have none.
    half_lives_s = [each for each in HALF_LIVES_S if 3 * each > campaign.step.total_seconds()]
    # Rows of several unnamed devices have no past of their own.
    if mixes_devices(campaign.columns):
        half_lives_s = []
    return Features(terms, half_lives_s, believable), es.Blend(len(terms))


def _hybrid(campaign: Campaign) -> Design:
    limited = _limited(campaign)
    terms = list(dict.fromkeys(_augmented(campaign) + limited))
    return Features(terms), es.Hybrid([terms.index(term) for term in limited])


def _alphasense(formula: int, campaign: Campaign) -> Design:
    if campaign.pollutant not in ("no2", "o3"):
        raise InputError("it is for no2 and o3")
    gases = ["no2"] if campaign.pollutant == "no2" else ["no2", "o3"]
    roles = ["temperature", *(role for gas in gases for role in (gas, AUXILIARIES[gas]))]
    terms = [InputTerm(_column(campaign, role)) for role in roles]
    if absent := [gas for gas in gases if gas not in campaign.cells]:
        raise InputError(
            f'it needs the constants of the cell\'s sheet, as `cells={{"{absent[0]}": ...}}`'
        )
    ppb = conversion(campaign.pollutant, campaign.unit, "ppb")
    if ppb is None:
        raise InputError("it gives ppb, so needs the reference's `unit`")
    return Features(terms), es.Alphasense(formula, [campaign.cells[gas] for gas in gases], 1 / ppb)


def _ratingen(roles: str) -> Recipe:
    summary = f"The signal with {roles}, and all products" if roles else "The signal"
    on = _playing("signal", *re.findall(r"\w+", roles))
    return _recipe("van Ratingen", summary, on=on, terms="crossed")


def _airify(gas: str, roles: str, terms: str = "linear") -> Recipe:
    on = _playing(*roles.split(", "), only=gas)
    return _recipe("Airify", f"For {gas}: {terms} in {roles}", on=on, terms=terms)


MODELS: dict[str, Recipe] = {
    "auto": Recipe("geocal", "A blend weighed by blocked validation, with a recent past", _auto),
    "raw": _recipe("geocal", "The signal as it stands", es.Unchanged, _playing("signal")),
    "linear": _sahu("LS: least squares on every input", on=_given),
    "linear-limited": _malings("A line in the signal and the weather", on=_limited),
    "quadratic-limited": _malings(
        "A quadratic in the signal and the weather", on=_limited, terms="quadratic"
    ),
    "quadratic": _malings("A quadratic in every input", on=_given, terms="quadratic"),
    "gaussian": _malings("Normal-score conditional mean; copes with gaps", es.Gaussian, _given),
    "clusters": _malings("The mean of the 5 nearest of 1,000 clusters", es.Clusters),
    "network": _malings("A neural network with 20 hidden nodes", es.Network),
    "hybrid": Recipe("Malings", "A forest, with a line for the highest values", _hybrid),
    **{
        name: Recipe("Sahu", f"Alphasense's formula {k}, not fitted", partial(_alphasense, k))
        for k, name in enumerate(ALPHASENSE, 1)
    },
    "ls-min": _sahu("LS(MIN): least squares without the weather", on=_voltages),
    "lasso": _sahu("LASSO on the gas's own cell and the weather", es.Lasso, _own_cell),
    "tree": _sahu("RT: one tree on the gas's own cell and the weather", es.Tree, _own_cell),
    "krr": _sahu("Kernel ridge regression", es.KernelRidge),
    "nystroem": _sahu("NYS: kernel ridge through 400 landmarks", es.Nystroem),
    "knn": _sahu("The mean of the nearest rows", es.Neighbours),
    "knn-d": _sahu("KNN-D: the nearest rows, by 1/distance", es.Neighbours, weighted=True),
    "nw-ml": _sahu("NW(ML): a kernel mean in a learnt metric", es.NadarayaWatson),
    "knn-ml": _sahu("KNN in a learnt metric", es.Neighbours, learnt=True),
    "knn-d-ml": _sahu("KNN-D in a learnt metric", es.Neighbours, weighted=True, learnt=True),
    "ratingen-1": _ratingen(""),
    "ratingen-2": _ratingen("temperature"),
    "ratingen-3": _ratingen("o3"),
    "ratingen-4": _ratingen("reference_o3"),
    "ratingen-5": _ratingen("temperature, o3"),
    "ratingen-6": _ratingen("temperature, reference_o3"),
    "ratingen-7": _ratingen("temperature, o3, rh"),
    "ratingen-8": _ratingen("temperature, reference_o3, rh"),
    "airify-1": _airify("co", "co"),
    "airify-2": _airify("co", "co, temperature, no, pm25"),
    "airify-3": _airify("no2", "no2, temperature, absolute_humidity, o3"),
    "airify-4": _airify("no2", "no2, o3, temperature, co, no, pm10"),
    "airify-5": _airify("o3", "no2, o3, no"),
    "airify-6": _airify("o3", "no2, o3, temperature, rh, co, no, pm10, pm25"),
    "airify-co": _airify("co", "co, temperature, rh", terms="quadratic"),
    "airify-no2": _recipe(
        "Airify", "For no2: √no2, log o3, rh², temperature, and any wind", es.RootLog, _root_log
    ),
    "airify-o3": _airify("o3", "o3, no2, temperature, rh"),
    "aic": _recipe("Airify", "A line on the inputs that AIC keeps", es.Stepwise, _given),
    "forest": _recipe("Airify", "A forest of 300 trees", es.Forest, _given),
}
# What `compare` tries unless told otherwise: the yardsticks, and quick models that are often best.
USUAL_MODELS = (
    "auto", "raw", "linear", "ls-min", "quadratic-limited", "quadratic", "gaussian", "knn-d",
)  # fmt: skip
# The papers' own abbreviations.
ALIASES = {"ls": "linear", "rt": "tree", "nys": "nystroem", "rf": "forest"}


def model_name(name: str) -> str:
    """The catalogue's name for a model, which may be written as the papers do.

    >>> model_name("KNN-D(ML)"), model_name("LS")
    ('knn-d-ml', 'linear')
    """
    plain = name.strip().lower().replace("(", "-").replace(")", "").replace("_", "-")
    plain = ALIASES.get(plain, plain)
    if plain not in MODELS:
        hint = "".join(f" Did you mean {close}?" for close in get_close_matches(plain, MODELS, 1))
        raise InputError(f"There is no model {name!r}.{hint} The models are {', '.join(MODELS)}.")
    return plain
