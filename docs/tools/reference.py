"""Write docs/reference/ from geocal's help texts, docstrings and tables.

python docs/tools/reference.py
"""

import inspect
import json
import pkgutil
import re
import textwrap
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd
import typer
from pydantic import BaseModel

from geocal import feeds
from geocal.cli import app
from geocal.colocation import MODELS, estimators
from geocal.feeds import services
from geocal.settings import FeedSource, FileOptions, FileSource, MapSettings, MethodSettings, Region
from geocal.settings.alerts import Alert
from geocal.settings.grids import Background
from geocal.settings.region import OperationSettings
from geocal.settings.sources import Ruling, SourceSettings

FOLDER = Path(__file__).parents[1] / "reference"
NOTICE = "<!-- Generated from the code by scripts/docs. Edit the docstring or the help text. -->"
# The public names of each module. None stands for its `__all__`.
PUBLIC = {
    "geocal": None,
    "geocal.aggregate": None,
    "geocal.colocation": None,
    "geocal.feeds": ["LiveFeed", "read_saved_reply", "Batch"],
    "geocal.mapping.fusion": [
        "Air",
        "SensorModel",
        "StationModel",
        "IntervalModel",
        "Checks",
        "Prior",
    ],
    "geocal.publish": ["OutputFolder", "write_hour", "refresh_site"],
    "geocal.publish.stored": ["read_surface", "read_sensors"],
    "geocal.publish.web": ["hour_map"],
    "geocal.readings": ["iter_readings"],
    "geocal.report": None,
    "geocal.runner.outcome": ["Outcome"],
    "geocal.settings": ["Region", "FeedSettings"],
    "geocal.simulation": ["SimulatedNetwork"],
    "geocal.validation": ["Validation"],
}
# The methods that are meant for users.
METHODS = {
    "Area": ["within"],
    "Campaign": ["from_table"],
    "GaussianGWR": ["fit", "predict", "coefficients"],
    "GlobalLinear": ["fit", "predict"],
    "Grid": ["surface"],
    "LiveFeed": ["latest", "history"],
    "MappedHour": ["scores", "interpolate", "write"],
    "Model": ["apply"],
    "OutputFolder": ["hours"],
    "SensorFusion": ["fit", "predict"],
    "SimulatedNetwork": ["truth", "write_elevation"],
    "Surface": ["sample", "plot", "to_file", "to_xarray"],
    "Validation": ["overall", "by", "write"],
}
# Each table of a region file: its title, its model, and the model whose keys it shares.
TABLES = [
    ("Top level", Region, None),
    ("Every source", SourceSettings, None),
    ("Sources of files", FileSource, SourceSettings),
    ("Sources that are feeds", FeedSource, SourceSettings),
    ("Exclude and keep", Ruling, None),
    ("Gridded inputs", Background, None),
    ("Method", MethodSettings, None),
    ("Map", MapSettings, None),
    ("Alerts", Alert, None),
    ("Operation", OperationSettings, None),
]


def pages() -> dict[str, str]:
    """Each generated page's text, by its file's name."""
    parts = {
        "commands.md": commands_page(),
        "region-keys.md": keys_page(),
        "api.md": api_page(),
        "services.md": services_page(),
        "models.md": models_page(),
    }
    return {name: "\n\n".join([NOTICE, *filter(None, page)]) + "\n" for name, page in parts.items()}


# Markdown


def prose(text: str) -> str:
    """A docstring's or a help text's words as Markdown. A page that it names becomes a link."""
    pieces = re.split(r"(`[^`]+`)", text.replace("``", "`"))
    for number in range(0, len(pieces), 2):
        plain = re.sub(r"[*<$]", r"\\\g<0>", pieces[number])
        plain = re.sub(r"(?<![\w-])--[a-z][a-z-]*[a-z]", r"`\g<0>`", plain)
        pieces[number] = re.sub(r"docs/([\w/-]+\.md)(#[\w-]+)?", link, plain)
    return "".join(pieces)


def link(named: re.Match) -> str:
    page, anchor = named.groups("")
    return f"[{Path(page).stem.replace('-', ' ')}](../{page}{anchor})"


def code(text: str, language: str = "text") -> str:
    return f"```{language}\n{text}\n```"


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    def line(cells: list[str]) -> str:
        flat = (" ".join(cell.split()).replace("|", r"\|") for cell in cells)
        return f"| {' | '.join(flat)} |"

    body = [line(row) for row in rows]
    return "\n".join([line(header), "|---" * len(header) + "|", *body]) if body else ""


def ticked(names: str) -> str:
    return ", ".join(f"`{name}`" for name in names.split(", "))


# Docstrings, in NumPy's style


def sections(thing: Any) -> dict[str, str]:
    """A docstring's text under each underlined title. The opening has the title ""."""
    parts = re.split(r"^(\S.*)\n-{3,}\n", inspect.getdoc(thing) or "", flags=re.MULTILINE)
    return dict(zip(["", *parts[1::2]], (part.strip("\n") for part in parts[::2]), strict=True))


def entries(section: str) -> Iterator[tuple[str, str, str]]:
    """The name, type and description of each entry in a section such as Parameters."""
    for head, body in re.findall(r"^(\S.*)((?:\n+ +.*)*)", section, flags=re.MULTILINE):
        name, _, kind = head.partition(" : ")
        yield name, kind, " ".join(body.split())


def documentation(thing: Any) -> Iterator[str]:
    """A docstring as paragraphs, tables and examples."""
    for title, text in sections(thing).items():
        if title in ("", "Notes", "Examples", "References"):
            for paragraph in text.split("\n\n"):
                yield code(paragraph, "pycon") if paragraph.startswith(">>>") else prose(paragraph)
        elif title in ("Returns", "Yields", "Raises"):
            for name, kind, meaning in entries(text):
                named = f"`{name}` ({prose(kind)})" if kind else f"`{name}`"
                yield f"**{title}** {named}. {prose(meaning)}".strip()
        else:
            rows = (
                [ticked(name) + (f" ({prose(kind)})" if kind else ""), prose(meaning)]
                for name, kind, meaning in entries(text)
            )
            yield table([title, "Meaning"], rows)


def signature(name: str, thing: Any) -> str:
    """How it is called, with defaults and without annotations."""
    given = inspect.signature(thing).parameters.values()
    words, keywords_only = [], False
    for each in given:
        if each.name == "self" or each.name.startswith("_"):
            continue
        if each.kind == each.KEYWORD_ONLY and not keywords_only:
            words.append("*")
        keywords_only |= each.kind in (each.KEYWORD_ONLY, each.VAR_POSITIONAL)
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        is_plain = isinstance(each.default, str | int | float | tuple | None)
        default = repr(each.default) if is_plain else "..."
        words.append(stars + each.name + ("" if each.default is each.empty else f"={default}"))
    call = f"{name}({', '.join(words)})"
    return textwrap.fill(call, 80, subsequent_indent="    ", break_on_hyphens=False)


# The pages


def api_page() -> Iterator[str]:
    yield "# Python API"
    yield (
        "Units are in square brackets. Times are UTC, and name the start of an hour. The examples "
        "run on simulated files, in which `maps` is an output folder of two days. "
        "The library prints nothing; warnings go to the `geocal` logger. Names that the "
        "manual does not mention are internal, and may change. "
        "[Use Python](../how-to/python.md) shows the main ones together."
    )
    for path, names in PUBLIC.items():
        module = import_module(path)
        yield f"## {path}"
        for name in sorted(names or module.__all__, key=str.casefold):
            if callable(thing := getattr(module, name)):
                yield from api_entry(path, name, thing)


def api_entry(path: str, name: str, thing: Any) -> Iterator[str]:
    yield f"### {name}"
    is_class = inspect.isclass(thing)
    if is_class and issubclass(thing, BaseModel):
        yield prose(sections(thing)[""])
        yield "Its keywords are listed under [region keys](region-keys.md)."
        return
    # Users receive, and do not make, an instance of a class that documents no parameters.
    if not is_class or "Parameters" in sections(thing) or path.endswith("fusion"):
        yield code(signature(f"{path}.{name}", thing))
    yield from documentation(thing)
    for method in METHODS.get(name, []):
        yield f"#### {name}.{method}"
        yield code(signature(method, getattr(thing, method)))
        yield from documentation(getattr(thing, method))


def keys_page() -> Iterator[str]:
    yield "# Region keys"
    yield (
        "Every key of a [region file](../regions.md). An unknown key is an error. Keys for "
        "services belong in the environment, never in the file."
    )
    for title, model, shared in TABLES:
        described = {
            name: (kind, meaning)
            for base in reversed(model.__mro__)
            for names, kind, meaning in entries(sections(base).get("Attributes", ""))
            for name in names.split(", ")
        }
        rows = []
        for name, field in model.model_fields.items():
            if not (shared and name in shared.model_fields):
                kind, meaning = described.get(name, ("", ""))
                choices = re.search(r"{(.*)}", kind)
                listed = f" One of {ticked(choices[1])}." if choices else ""
                rows.append([f"`{name}`", default_of(field), prose(meaning) + listed])
        yield f"## {title}"
        yield prose(sections(model)[""])
        yield table(["Key", "Default", "Meaning"], rows)


def default_of(field: Any) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    if isinstance(default, BaseModel) or default in (None, "", (), {}):
        return ""
    text = json.dumps(default, ensure_ascii=False)
    # A long address would widen the column. Its description says what it is.
    return "" if "://" in text else f"`{text}`"


def commands_page() -> Iterator[str]:
    commands = dict(leaf_commands(typer.main.get_command(app), "geocal"))
    readers = [p for p in commands["geocal check"].params if p.name in FileOptions.model_fields]
    shared = {flag.name: flag.help.partition(" For one table")[0] for flag in readers}
    yield "# Commands"
    yield (
        "Each command also answers to `--help`. A flag that takes `A,B` adds up when it is "
        "repeated. Times are ISO 8601, in the region's zone unless they have an offset."
    )
    for path, command in commands.items():
        shown = [flag for flag in command.params if not flag.hidden]
        reading = [f for f in shown if f.name in shared and f.help.startswith(shared[f.name])]
        yield f"## {path}"
        for paragraph in inspect.cleandoc(command.help).replace("\b\n", "").split("\n\n"):
            example = re.sub(r"^Examples?:\s+", "", paragraph)
            if example == paragraph:
                yield prose(paragraph)
            else:
                yield code(re.sub(r" geocal ", "\ngeocal ", " ".join(example.split())), "shell")
        rows = (flag_row(flag, flag.help) for flag in shown if flag not in reading)
        yield table(["Argument", "Meaning"], rows)
        if reading:
            names = ", ".join(f"`{flag.opts[0]}`" for flag in reading)
            yield f"It also takes these [flags for tables](#flags-for-reading-tables): {names}."
    yield "## Flags for reading tables"
    yield (
        "These settle what [a file](../input-files.md) leaves open. For one kind of table alone, "
        "put `sensor-`, `station-` or, in `colocate`, `reference-` in front, as in "
        "`--station-stamp end`. [Sources of files](region-keys.md#sources-of-files) take the same "
        "names as keys, and that table gives their defaults."
    )
    yield table(["Flag", "Meaning"], (flag_row(flag, shared[flag.name]) for flag in readers))


def leaf_commands(command: Any, path: str) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield path, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from leaf_commands(inner, f"{path} {name}")


def flag_row(flag: Any, meaning: str) -> list[str]:
    if flag.param_type_name == "argument":
        names = [flag.metavar or flag.name.upper()]
    elif flag.is_flag:
        names = [*flag.opts, *flag.secondary_opts]
    else:
        names = [f"{flag.opts[0]} {flag.metavar or flag.name.upper()}"]
    if flag.required:
        meaning += " Required."
    elif flag.default:
        meaning += f" [default: {flag.default}]"
    meaning = re.sub(r"\[default: (.*?)\]", r"Default: \1.", meaning)
    return [", ".join(f"`{name}`" for name in names), prose(meaning)]


def services_page() -> Iterator[str]:
    yield "# Services"
    yield (
        "The services behind the [feeds](../feeds.md). The delay is how long after its end an hour "
        "is expected. A fact for which no source was found is marked unverified."
    )
    for found in pkgutil.iter_modules(services.__path__):
        module = import_module(f"{services.__name__}.{found.name}")
        title, _, notes = inspect.getdoc(module).partition("\n\n")
        name, _, summary = title.partition(": ")
        facts = [feed_facts(feed) for feed in module.FEEDS]
        yield f"## {name}"
        yield summary[:1].upper() + summary[1:]
        yield table(
            ["`feed`", *(f"`{feed.name}`" for feed in module.FEEDS)],
            ([fact, *(each[fact] for each in facts)] for fact in facts[0]),
        )
        yield prose(notes)


def feed_facts(feed: feeds.Feed) -> dict[str, str]:
    history = "only with `--start`" if feed.costly_history else "yes"
    return {
        "Gives": f"{feed.role}: {', '.join(feed.pollutants)}",
        "Key": f"`{feed.key_env}`" if feed.key_env else "none",
        "Polled every": duration(feed.poll_interval),
        "Delay": duration(feed.delay),
        "Revisions expected for": duration(feed.revised_for),
        "History": history if feed.history else "none",
        "Licence": feed.licence,
        "Single instruments published": "yes" if feed.publish_sensors else "no",
    }


def duration(span: pd.Timedelta) -> str:
    minutes = span.total_seconds() / 60
    if not minutes:
        return "none"
    return f"{minutes:g} min" if minutes <= 60 else f"{minutes / 60:g} h"


def models_page() -> Iterator[str]:
    yield "# Co-location models"
    yield (
        "The names that `geocal colocate` takes for `--model` and `--models`. Most come from "
        "[four papers](../../README.md#papers), named here by their first authors. Airify is the "
        "paper of Ionascu et al."
    )
    rows = ([f"`{name}`", model.source, model.summary] for name, model in MODELS.items())
    yield table(["Name", "From", "Model"], rows)
    yield "## Estimators"
    yield from documentation(estimators)
    for name in estimators.__all__:
        yield f"### {name}"
        yield from documentation(getattr(estimators, name))


if __name__ == "__main__":
    for file_name, page in pages().items():
        (FOLDER / file_name).write_text(page, encoding="utf-8")
