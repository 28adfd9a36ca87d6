"""Where readings come from: the `[[sensors]]` and `[[stations]]` tables of a region file."""

import re
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from geocal.errors import InputError
from geocal.pollutants import PollutantName
from geocal.provenance import TERMS
from geocal.settings.base import Settings, listed, matching
from geocal.settings.feeds import FeedSettings
from geocal.settings.files import FileOptions, Words

if TYPE_CHECKING:
    import pandas as pd

# The keys that only the sources of one role have.
ROLE_KEYS = {
    "sensors": ("sensor_type", "first_step", "kappa", "model", *TERMS),
    "stations": ("site_types",),
}
RULINGS = ("exclude", "keep")


class Ruling(Settings):
    """An entry of a source's `exclude` or `keep`. An id alone covers all times.

    An excluded instrument gets the flag `excluded`. A kept one has its full weight, and is never
    flagged as an outlier, stuck, dead or in fog. Its missing, impossible, indoor or hidden readings
    are still left out. `exclude` wins over `keep`.

    Attributes
    ----------
    id : str
        The instrument's id, as its source gives it.
    start, end : str or None
        The first time that is covered, and the first that is not. They are ISO 8601, in the
        region's zone unless they have an offset. Either may be left out.
    reason : str
        A note for the operator, which is not published.
    """

    id: str = Field(min_length=1)
    start: str | None = None
    end: str | None = None
    reason: str = ""

    @model_validator(mode="before")
    @classmethod
    def _as_text(cls, given: Any) -> Any:
        table = given if isinstance(given, dict) else {"id": given}
        return {k: str(v) if isinstance(v, int | date) else v for k, v in table.items()}

    @model_validator(mode="after")
    def _is_a_period(self) -> Self:
        try:
            start, end = self.period("UTC")
        except InputError as error:
            raise ValueError(str(error).rstrip(".")) from None
        if start and end and end <= start:
            raise ValueError("end must come after start, since it is the first time not covered")
        return self

    def period(self, timezone: str) -> "tuple[pd.Timestamp | None, pd.Timestamp | None]":
        from geocal.times import parse_time

        start, end = (parse_time(t, timezone) if t else None for t in (self.start, self.end))
        return start, end


Rulings = Annotated[tuple[Ruling, ...], BeforeValidator(listed)]


_FOLDER_NAME = matching(
    r"(\w([\w. -]{0,58}\w)?)?",
    "{!r} cannot name a folder; use up to 60 letters and digits, with spaces, dots or hyphens "
    "between them",
)


class SourceSettings(Settings):
    """The keys of any `[[sensors]]` or `[[stations]]` table. Each also has `files` or `feed`.

    Attributes
    ----------
    name : str
        Names the source in the outputs. By default the feed's name, or `sensors`, `sensors-2` and
        so on. A renamed source keeps its archive and its restrictions.
    pollutant : tuple of str
        The pollutants that it is used for. By default, all that it has.
    attribution, homepage : str or None
        A credit to publish beside the feed's own, and its link.
    sensor_type : str or None
        Sensors of one type are calibrated together. By default the readings' own column, or the
        feed's type, or one type for the source.
    first_step : {"none", "epa", "kohler", "model"} or None
        A correction before the calibration: see docs/regions.md#first-steps.
    kappa : float
        The particles' hygroscopicity, for `kohler`.
    model : Path or None
        A file from `geocal colocate fit`, for `model`.
    publish_sensors : bool or None
        Whether single sensors appear in the public folder. They do unless the feed's terms forbid
        it.
    round_positions : bool or None
        Whether positions are rounded to about 100 m. By default they are for citizens' feeds.
    pseudonyms : bool or None
        Whether pseudonyms are published in place of the ids. By default, if those are names.
    site_types : dict
        Each station's setting by id, as ``{ NL49014 = "traffic" }``. It overrules the source's own.
    exclude, keep : tuple of Ruling
        Instruments to leave out, and instruments to believe, as lists of ids or tables.
    """

    name: Annotated[str, _FOLDER_NAME] = ""
    pollutant: Annotated[tuple[PollutantName, ...], BeforeValidator(listed)] = ()
    attribution: str | None = None
    homepage: str | None = Field(default=None, pattern=r"^https?://\S+$")
    sensor_type: str | None = Field(default=None, min_length=1)
    first_step: Literal["none", "epa", "kohler", "model"] | None = None
    kappa: float = Field(default=0.4, ge=0, le=1.5)
    model: Path | None = None
    publish_sensors: bool | None = None
    round_positions: bool | None = None
    pseudonyms: bool | None = None
    site_types: dict[str, str] = Field(default_factory=dict)
    exclude: Rulings = ()
    keep: Rulings = ()

    def serves(self, pollutant: str) -> bool:
        return not self.pollutant or pollutant in self.pollutant

    @model_validator(mode="after")
    def _first_step_is_whole(self) -> Self:
        if (self.first_step == "model") != (self.model is not None):
            raise ValueError('first_step = "model" and model = "FILE" go together; give both')
        if "kappa" in self.model_fields_set and self.first_step != "kohler":
            raise ValueError('kappa has no effect without first_step = "kohler"')
        return self


class FileSource(SourceSettings, FileOptions):
    """A source of local tables or saved replies.

    Attributes
    ----------
    files : tuple of str
        Paths, folders or patterns.
    """

    files: Words = Field(min_length=1)


class FeedSource(SourceSettings, FeedSettings):
    """A source that is an outside service.

    Attributes
    ----------
    poll_minutes : float or None
        How often it is polled, from 1 to 60, in place of the feed's usual interval. [minutes]
    """

    poll_minutes: float | None = Field(default=None, ge=1, le=60)


def _source(given: Any) -> Any:
    """Choose the kind here, so that a fault is reported once and under the key as typed."""
    if isinstance(given, FileSource | FeedSource):
        return given
    if not isinstance(given, dict) or ("feed" in given) == ("files" in given):
        raise ValueError('a source needs either feed = "NAME" or files = "PATH"')
    return (FeedSource if "feed" in given else FileSource).model_validate(given)


def source_tables(sources: Any) -> list[Any]:
    """One source or several as a list, in which a path alone stands for `files`."""
    return [{"files": each} if isinstance(each, str | Path) else each for each in listed(sources)]


def _named(sources: Any, role: ValidationInfo) -> list[Any]:
    """A role's sources as a list in which each has a name. File names are never published."""
    named = []
    number = 0
    for table in source_tables(sources):
        if isinstance(table, dict) and not table.get("name"):
            name = re.sub(r"\W", "_", str(table.get("feed", "")))[:60]
            if not name:
                number += 1
                name = f"{role.field_name}-{number}" if number > 1 else f"{role.field_name}"
            table = table | {"name": name}
        named.append(table)
    return named


_Source = Annotated[FileSource | FeedSource, BeforeValidator(_source)]
Sources = Annotated[tuple[_Source, ...], BeforeValidator(_named)]
