"""The base of every typed config."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator


@dataclass(frozen=True)
class UnknownKey:
    """Stands in for an unknown key's value, so that the validation error knows the valid keys."""

    valid: tuple[str, ...]


class Config(BaseModel):
    """Immutable settings that refuse unknown keys. An attribute's docstring is its reference entry."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    def ignored(self) -> dict[str, str]:
        """The fields that have no effect given the others, each with the reason.

        A space that sets one in vain is refused, and configs that differ only in them count as one.
        """
        return {}

    @model_validator(mode="before")
    @classmethod
    def _mark_unknown_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for key, field in cls.model_fields.items():
            # Pydantic would read `true` as 1.
            if isinstance(data.get(key), bool) and field.annotation in (int, float):
                raise ValueError(f"{key} takes a number, not {str(data[key]).lower()}")
        valid = tuple(cls.model_fields)
        return {key: value if key in valid else UnknownKey(valid) for key, value in data.items()}


def _as_sequence(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


# For `Annotated[tuple[Component, ...], OneOrMany]`: users write one component without brackets.
OneOrMany = BeforeValidator(_as_sequence)
