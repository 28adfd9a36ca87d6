"""A region's phrases in each of its languages: the shipped ones, under the operator's own."""

import json
from typing import Any

from geocal.settings import MapSettings, Region
from geocal.settings.webmap import shipped_phrases

# By time zone, the language that a page carries when the region names none.
_LOCAL_LANGUAGES = {
    "Asia/Calcutta": "hi",
    "Asia/Kolkata": "hi",
    "Asia/Taipei": "zh-Hant",
    "Europe/Amsterdam": "nl",
    "Europe/Berlin": "de",
    "Europe/Madrid": "es",
    "Europe/Paris": "fr",
    "Europe/Vienna": "de",
    "Europe/Warsaw": "pl",
}


def home_language(region: Region) -> str:
    """The language that most of a region's visitors are likely to read."""
    settings = region.map
    if settings.language != "auto":
        return settings.language
    return next(iter(settings.languages), _LOCAL_LANGUAGES.get(region.timezone or "", "en"))


def language_name(tag: str, settings: MapSettings) -> str:
    """A language's name for itself, or else its tag."""
    return (shipped_phrases(tag) | settings.words.get(tag, {})).get("language", tag)


def phrases(tag: str, region: Region) -> dict[str, str]:
    """What a region's page can say in a language. It takes any other phrase from English.

    A variety such as `de-CH` builds on its language. The shipped advice and the names of
    categories belong to the official scales, so a scale of the user's own has neither.
    """
    scale = region.scale
    official = scale.index_hours is not None
    names = {scale.name, *(band.name for band in scale.categories)} if official else set()

    def applies(key: str) -> bool:
        if key.startswith(("advice_", "sensitive_")):
            return official
        return key.islower() or key in names

    said: dict[str, str] = {}
    for variety in dict.fromkeys((tag.partition("-")[0], tag)):
        said |= {key: text for key, text in shipped_phrases(variety).items() if applies(key)}
        said |= region.map.words.get(variety, {})
    return said


def inline_json(content: Any) -> str:
    """JSON that is safe inside a script element, whatever text it holds."""
    text = json.dumps(content, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return text.replace("<", "\\u003c")


def words_script(tag: str, said: dict[str, str]) -> str:
    """The script that hands a language to a page."""
    return f'geocal.words("{tag}",{inline_json(said)});\n'
