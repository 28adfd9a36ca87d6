"""How the web maps look."""

import json
import re
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    field_serializer,
    field_validator,
    model_validator,
)

from geocal.pollutants import Pollutant
from geocal.scales import MOST_CATEGORIES, Scale, ScaleName, just_above, official_scale
from geocal.settings.base import WITHOUT_LAST_SLASH, Settings, matching

OPENSTREETMAP = "https://tile.openstreetmap.org/{z}/{x}/{y}.png"
LEAFLET = "https://cdn.jsdelivr.net/npm/leaflet@1.9.4/dist"
# One file of phrases for each language that is shipped, named by its tag.
LANGUAGE_FILES = Path(__file__).parents[1] / "publish/web/languages"
LARGEST_LANGUAGE_BYTES = 200_000
_ADVICE = r"(advice|sensitive)_([1-9]|1[0-2])"

# By a time zone's name, or the part of it before the slash. Everywhere else has the US scale.
_LOCAL_SCALES: dict[str, ScaleName] = {
    "Asia/Taipei": "taiwan",
    "Asia/Kolkata": "india",
    "Asia/Calcutta": "india",
    "Europe": "europe",
}


# A relative address could not be right for both index.html and the hours' pages.
_FOLDER_ADDRESS = matching(
    r"(https?://|file://|/)[^\s<>\"'{}?#]*",
    "{!r} is not a folder's address; start it with https:// or with /",
)


class OwnCategory(Settings):
    """One band of a user's scale.

    Attributes
    ----------
    name : str
        Its name in the legend.
    colour : str
        As #RRGGBB.
    up_to : float, optional
        The highest value in it. The last band has none. [µg/m³]
    """

    name: str = Field(min_length=1)
    colour: str = Field(pattern="^#[0-9A-Fa-f]{6}$")
    up_to: float | None = Field(default=None, gt=0)


class OwnScale(Settings):
    """A scale of the user's own: the `[map.scale]` table of a region file.

    Attributes
    ----------
    name : str
        The legend's title.
    categories : tuple of OwnCategory
        From 2 to 12 bands, the cleanest first.
    """

    name: str = Field(min_length=1)
    categories: tuple[OwnCategory, ...] = Field(min_length=2, max_length=MOST_CATEGORIES)

    @model_validator(mode="after")
    def _rising(self) -> Self:
        *tops, last = (category.up_to or 0 for category in self.categories)
        # The map shows tenths, so it could not show a narrower band.
        if last or any(round(high - low, 6) < 0.1 for low, high in pairwise([0, *tops])):
            raise ValueError(
                "give every category but the last an up_to, at least 0.1 above the one before"
            )
        return self


def _kind_of_scale(value: Any) -> str:
    return "own" if isinstance(value, dict | OwnScale) else "name"


def _read_phrases(path: Path) -> Any:
    try:
        if path.stat().st_size > LARGEST_LANGUAGE_BYTES:
            raise ValueError("it is too large")
        return json.loads(path.read_bytes())
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}. Check the path") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f'{path} is not a language file: {error}. Save it as UTF-8 JSON, as {{"key": "phrase"}}'
        ) from None


def _from_file(given: Any) -> Any:
    return _read_phrases(Path(given)) if isinstance(given, str | Path) else given


_Phrases = Annotated[dict[str, str], BeforeValidator(_from_file)]
# A tag as browsers write it: a language, then perhaps a script and a region.
_Tag = Annotated[
    str,
    matching(
        r"[a-z]{2,3}(-[A-Z][a-z]{3})?(-[A-Z]{2}|-[0-9]{3})?",
        "{!r} is not a language tag, such as uk, pt-BR or zh-Hans",
    ),
]


class MapSettings(Settings):
    """The `[map]` table of a region file.

    A change shows in `index.html` after the next run, and in the pages of hours mapped from then
    on.

    Attributes
    ----------
    scale : {"auto", "us", "taiwan", "europe", "india"} or OwnScale
        The colour scale, or a table of your own as in docs/web-map.md#scales. `auto` follows the
        time zone, and is `us` outside Taiwan, India and Europe.
    palette : {"standard", "colour_vision"}
        The colours that a page opens with. `colour_vision` is the US EPA's ColorVision Assist.
    language : str
        The language that a page opens in. `auto` takes the browser's, or else the first of
        `languages`. A visitor's own choice is remembered.
    languages : tuple of str
        The languages on offer. By default all, with English first.
    words : dict
        Your own phrases by language, or a JSON file of them. A variety such as `de-CH` builds on
        its language, and a new language names itself in its phrase `language`. Phrases are plain
        text.
    places : Path or None
        A table with `name`, `lon` and `lat`, or a point layer, for the search. `other_names` may
        hold more names, separated by `|`. Names and positions are published, and other columns are
        not. Bad rows are left out, and an unreadable file leaves the last list, with a warning.
    places_attribution : str
        The credit for those names, as plain text.
    gazetteer : bool
        Whether the region's towns can be searched too, and are named where there are no tiles.
    tiles : str
        The base map's address with `{z}`, `{x}` and `{y}`, or "none". By default OpenStreetMap,
        which refuses pages opened from disk. A busy site needs its own provider. Visitors can see
        any key in it.
    tiles_attribution : str
        The base map's credit, as plain text.
    leaflet_url : str
        The folder that holds `leaflet.js` and `leaflet.css` of version 1.9, such as "/leaflet" on
        your own host. By default jsDelivr.
    recent_hours : int
        How many hours the slider covers, up to 168.
    stale_after_hours : float
        The map is stale when its newest hour ended longer ago than this. Late feeds raise the
        default.
    """

    scale: Annotated[
        Annotated[Literal["auto", ScaleName], Tag("name")] | Annotated[OwnScale, Tag("own")],
        Discriminator(_kind_of_scale),
    ] = "auto"
    palette: Literal["standard", "colour_vision"] = "standard"
    language: str = "auto"
    languages: tuple[str, ...] = ()
    words: dict[_Tag, _Phrases] = Field(default_factory=dict)
    places: Path | None = None
    places_attribution: str = ""
    gazetteer: bool = True
    tiles: str = OPENSTREETMAP
    tiles_attribution: str = Field(default="© OpenStreetMap contributors", min_length=1)
    leaflet_url: Annotated[str, _FOLDER_ADDRESS, WITHOUT_LAST_SLASH] = LEAFLET
    recent_hours: int = Field(default=24, ge=1, le=168)
    stale_after_hours: float = Field(default=3, gt=0)

    @property
    def offered(self) -> tuple[str, ...]:
        """The tags of the languages on offer. The first is for visitors who read none of them."""
        return tuple(dict.fromkeys(self.languages or ("en", *shipped_languages(), *self.words)))

    @property
    def fresh_hours(self) -> float:
        """How long after its start an hour goes stale, since its age counts from its end."""
        return 1 + self.stale_after_hours

    @field_validator("words")
    @classmethod
    def _known_phrases(cls, words: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
        for tag, phrases in words.items():
            for key, phrase in phrases.items():
                _check_phrase(tag, key, phrase)
        return words

    @model_validator(mode="after")
    def _languages_have_words(self) -> Self:
        opening = () if self.language == "auto" else (self.language,)
        for tag in (*opening, *self.languages):
            if tag not in (*shipped_languages(), *self.words):
                raise ValueError(
                    f"there are no phrases for the language {tag!r}. Choose among "
                    f"{', '.join(shipped_languages())}, or give yours in `words`"
                )
            if tag not in self.offered:
                raise ValueError(f"the `language` {tag!r} must be among the `languages`")
        return self

    @field_validator("places")
    @classmethod
    def _list_exists(cls, places: Path | None) -> Path | None:
        if places and not places.exists():
            raise ValueError(f"{places} does not exist. Check the path")
        return places

    @field_serializer("places", when_used="json-unless-none")
    def _name_only(self, places: Path) -> str:
        # Hours' fingerprints hold these settings, and must not depend on the working folder.
        return places.name

    @field_validator("tiles")
    @classmethod
    def _tile_address(cls, tiles: str) -> str:
        blanks = set(re.findall(r"{([^{}]*)}", tiles.replace("{-y}", "{y}"))) - {"s", "r"}
        if tiles != "none" and (blanks != {"z", "x", "y"} or re.search(r'[<>"]|{[{%#]', tiles)):
            raise ValueError(
                f"{tiles!r} is not a tile address; give one with {{z}}, {{x}} and {{y}}, "
                f'such as {OPENSTREETMAP}, or "none"'
            )
        return tiles


def shipped_languages() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in LANGUAGE_FILES.glob("*.json")))


def shipped_phrases(tag: str) -> dict[str, str]:
    """A language's phrases by key; none for a language that is not shipped."""
    path = LANGUAGE_FILES / f"{tag}.json"
    return _read_phrases(path) if path.exists() else {}


def _check_phrase(tag: str, key: str, phrase: str) -> None:
    english = shipped_phrases("en")
    if key not in english and not re.fullmatch(_ADVICE, key):
        raise ValueError(
            f"{tag} has a phrase {key!r}, which the page has not. The keys are in "
            f"{LANGUAGE_FILES / 'en.json'}"
        )
    known = re.findall(r"{\w+}", english.get(key, "") + "{name}{pollutant}{unit}")
    if unknown := set(re.findall(r"{\w+}", phrase)) - set(known):
        raise ValueError(
            f"{tag}'s phrase {key!r} has the blank {min(unknown)}. Use only "
            f"{', '.join(dict.fromkeys(known))}"
        )


def local_scale(timezone: str | None) -> ScaleName:
    """The official scale that `auto` stands for."""
    zone = timezone or ""
    return _LOCAL_SCALES.get(zone) or _LOCAL_SCALES.get(zone.partition("/")[0], "us")


def scale_for(settings: MapSettings, pollutant: Pollutant, timezone: str | None) -> Scale:
    """The scale of a region's maps, in the chosen palette.

    >>> from geocal.pollutants import PM25
    >>> scale_for(MapSettings(), PM25, "Europe/Warsaw").name
    'European Air Quality Index (2024)'
    """
    chosen = settings.scale
    if isinstance(chosen, OwnScale):
        names, colours, tops = zip(
            *((band.name, band.colour, band.up_to) for band in chosen.categories), strict=True
        )
        scale = Scale.of(chosen.name, names, colours, just_above(tops[:-1]))
    else:
        scale = official_scale(local_scale(timezone) if chosen == "auto" else chosen, pollutant)
    return scale.for_colour_vision() if settings.palette == "colour_vision" else scale
