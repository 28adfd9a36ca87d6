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
that were given, as Python's keywords. In a group, a function may follow the help: that flag may
be repeated, and the function makes one value of its texts.
"""

from collections.abc import Callable, Iterator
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
        for flag in list(_members(parameter.annotation)) or [parameter]:
            flags.setdefault(flag.name, _for_typer(flag))

    @wraps(function, assigned=("__name__", "__doc__"))
    def run(**values: Any) -> None:
        function(**{name: _gathered(declared[name], values) for name in declared})

    run.__signature__ = Signature([*flags.values()])  # type: ignore[attr-defined]
    return run


def _members(group: Any) -> Iterator[Parameter]:
    """The flags of a group, and none for any other annotation."""
    match get_args(group):
        case _, dict(hints):
            required = ()
        case ():
            hints, required = group.__annotations__, group.__required_keys__
        case _:
            return
    for name, hint in hints.items():
        default = Parameter.empty if name in required else None
        yield Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=hint)


def _gathered(parameter: Parameter, values: Keywords) -> Any:
    """A parameter's value. That of a group holds those of its flags that were given."""
    if parameter.name in values:
        return values[parameter.name]
    given = {}
    for flag in _members(parameter.annotation):
        value = values[flag.name]
        reader = get_args(flag.annotation)[-1]
        if value is not None:
            given[flag.name] = reader(flag_for(flag.name), value) if callable(reader) else value
    return parameter.annotation(given)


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


def pairs(example: str, read: Callable[[str], Any] = str) -> Callable[[str, list[str]], Keywords]:
    """The reader of a flag that is repeated with NAME=VALUE.

    >>> pairs("roads=roads.tif")("--covariate", ["roads = a.tif", "people=b.tif"])
    {'roads': 'a.tif', 'people': 'b.tif'}
    """

    def by_name(flag: str, texts: list[str]) -> Keywords:
        named = {}
        for text in texts:
            name, _, value = map(str.strip, text.partition("="))
            if not (name and value):
                raise InputError(f"{flag} {text!r} is not NAME=VALUE, as in {example}.")
            if name in named:
                raise InputError(f"{flag} names {name} twice, so one has no effect. Give it once.")
            named[name] = read(value)
        return named

    return by_name


def settle_repeats(command: Any, words: list[str]) -> list[str]:
    """A command's words, such that the parser, which keeps a flag's last value, drops none.

    The values of a flag that takes a list as A,B are joined. Any other may have only one.
    """
    single = [f for f in command.params if isinstance(f, TyperOption) and not f.multiple]
    for flag in single:
        flag.multiple = True
    # Other faults are left to the real parse, which words them.
    lenient = Context(command, resilient_parsing=True)
    given, _, _ = command.make_parser(lenient).parse_args(list(words))
    joined = []
    for flag in single:
        flag.multiple = False
        values = dict.fromkeys(given.get(flag.name, []))
        if len(values) < 2:
            continue
        if "A,B" not in f"{flag.metavar} {flag.help}":
            raise InputError(f"{flag.opts[0]} is repeated with different values. It takes one.")
        joined += [flag.opts[0], ",".join(values)]
    end = words.index("--") if "--" in words else len(words)
    return [*words[:end], *joined, *words[end:]]
