"""Evidence on a region's own data: its method and the rivals, at the same hidden stations."""

from geocal.validation.result import Validation
from geocal.validation.study import validate_inputs

__all__ = ["Validation", "validate_inputs"]
