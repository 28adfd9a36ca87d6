"""What every group of settings shares."""

import re
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from geocal.errors import InputError


class Settings(BaseModel):
    """Immutable, and strict about unknown keys so that a typo is never ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def checked(cls, values: dict[str, Any], origin: str = "Options") -> Self:
        """Validate `values`; the error names `origin` and each key at fault."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = "; ".join(_describe(fault) for fault in error.errors())
            raise InputError(f"{origin}: {faults}") from None


def _describe(fault: Any) -> str:
    key = ".".join(str(part) for part in fault["loc"] if part != "[key]")
    unknown = fault["type"] == "extra_forbidden"
    problem = "no such setting" if unknown else fault["msg"].removeprefix("Value error, ")
    return f"{key}: {problem}" if key else problem


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone; use a name such as Asia/Taipei") from None
    return name


TimeZone = Annotated[str, AfterValidator(_known_zone)]


def listed(given: Any) -> Any:
    """A region file may hold one value where a list is expected."""
    return given if isinstance(given, list | tuple) else [given]


def split(given: Any) -> Any:
    """Text with commas stands for a list."""
    return re.findall(r"[^,\s]+", given) if isinstance(given, str) else given


def matching(pattern: str, advice: str) -> AfterValidator:
    """Refuses text that is not `pattern` as a whole. A blank in the `advice` quotes that text."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(advice.format(text))
        return text

    return AfterValidator(check)


WITHOUT_LAST_SLASH = AfterValidator(lambda address: address.rstrip("/"))
