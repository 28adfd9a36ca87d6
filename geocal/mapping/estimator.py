"""scikit-learn's conventions, without the second that importing it takes."""

from dataclasses import dataclass, fields
from typing import Any, Self

from geocal.errors import InputError


@dataclass(eq=False)
class Estimator:
    """Its fields are its parameters. What `fit` learns has names that end in an underscore."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **parameters: Any) -> Self:
        if unknown := set(parameters) - set(self.get_params()):
            raise InputError(f"{type(self).__name__} has no parameter {min(unknown)!r}.")
        vars(self).update(parameters)
        return self
