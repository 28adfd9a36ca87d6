"""How a function becomes a command, and the rules for all flags.

Parameters before the `*` are the command's arguments, and those after it are its flags. Each is
annotated with its type, any placeholder, and its help::

    @command
    def sync(
        url: Annotated[str, "URL", "Where it is served from."],
        *,
        dry_run: Annotated[bool, "List what would be sent."] = False,
        geography: Geography,
    ) -> None:

One that needs more, such as bounds, has Typer's `Option` instead. A `TypedDict`, such as
`Geography`, is a group of flags that are annotated in the same way. The command receives those
that were given, as Python's keywords. A group that is generated, as in `file_flags.py`, is
annotated with a dict of such annotations.

A function may follow the help. That flag may be repeated, and the function makes one value of its
texts. Any other flag of one value is refused a second, different one.
"""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, get_args

from typer import Argument, Context, Option
from typer.core import TyperOption

from geocal.cli.console import KNOWN_FLAGS, flag_for
from geocal.errors import InputError

Keywords = dict[str, Any]


def command(function: Callable[..., None]) -> Callable[..., None]:
    """The function as Typer takes it: with a parameter for each flag, in place of the groups."""
    declared = signature(function).parameters
    flags: dict[str, Parameter] = {}
    for parameter in declared.values():
        for flag in _members(parameter.annotation) or [parameter]:
            flags.setdefault(flag.name, _for_typer(flag))

    @wraps(function, assigned=("__name__", "__doc__"))
    def run(**values: Any) -> None:
        function(**{name: _value(declared[name], values) for name in declared})

    run.__signature__ = Signature([*flags.values()])  # type: ignore[attr-defined]
    return run


def _members(group: Any) -> list[Parameter]:
    """The flags of a group, and none for any other annotation."""
    match get_args(group):
        case _, dict(hints):
            required = ()
        case ():
            hints, required = group.__annotations__, group.__required_keys__
        case _:
            return []
    return [
        Parameter(
            name,
            Parameter.KEYWORD_ONLY,
            default=Parameter.empty if name in required else None,
            annotation=hint,
        )
        for name, hint in hints.items()
    ]


def _value(parameter: Parameter, values: Keywords) -> Any:
    """What the command receives. A group holds those of its flags that were given."""
    if members := _members(parameter.annotation):
        given = (flag for flag in members if values[flag.name] is not None)
        return parameter.annotation({flag.name: _value(flag, values) for flag in given})
    value = values[parameter.name]
    read = get_args(parameter.annotation)[-1]
    return read(value) if value and callable(read) else value


def _for_typer(parameter: Parameter) -> Parameter:
    flag = flag_for(parameter.name)
    is_flag = parameter.kind == parameter.KEYWORD_ONLY
    if is_flag:
        KNOWN_FLAGS.add(flag)
    match get_args(parameter.annotation):
        case kind, str(explanation):
            about = Option(flag, help=explanation)
        case kind, str(placeholder), str(explanation) if not is_flag:
            about = Argument(metavar=placeholder, help=explanation)
        case kind, str(placeholder), str(explanation), *reader:
            about = Option(flag, metavar=placeholder, help=explanation)
            kind = list[str] if reader else kind
        case _:
            return parameter
    return parameter.replace(annotation=Annotated[kind, about])


def joined(texts: list[str]) -> str:
    """The repeats of a flag that takes a list as A,B add up."""
    return ",".join(dict.fromkeys(texts))


def pairs(flag: str, example: str, texts: list[str]) -> Keywords:
    """The values, by name, of a flag that is repeated with NAME=VALUE.

    >>> pairs("--covariate", "roads=roads.tif", ["roads = a.tif", "people=b.tif"])
    {'roads': 'a.tif', 'people': 'b.tif'}
    """
    named = {}
    for text in texts:
        name, _, value = map(str.strip, text.partition("="))
        if not (name and value):
            raise InputError(f"{flag} {text!r} is not NAME=VALUE, as in {example}.")
        if name in named:
            raise InputError(f"{flag} names {name} twice, so one has no effect. Give it once.")
        named[name] = value
    return named


def refuse_repeats(command: Any, words: list[str]) -> None:
    """Refuse two values for a flag that takes one, since the parser would keep only the last."""
    single = [f for f in command.params if isinstance(f, TyperOption) and not f.multiple]
    for flag in single:
        flag.multiple = True
    # Other faults are left to the real parse, which words them.
    lenient = Context(command, resilient_parsing=True)
    given, _, _ = command.make_parser(lenient).parse_args(list(words))
    for flag in single:
        flag.multiple = False
        if len(set(given.get(flag.name, []))) > 1:
            raise InputError(f"{flag.opts[0]} is repeated with different values. It takes one.")
