"""Options as plain data, so that forms and the planner need not import the class that declares them."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from duet_engine.errors import UserError, unknown

_TYPES = {"number": float, "integer": int, "boolean": bool, "string": str}
_BOUNDS = {
    "minimum": "ge",
    "maximum": "le",
    "exclusiveMinimum": "gt",
    "exclusiveMaximum": "lt",
    "multipleOf": "multiple_of",
}


class Options(BaseModel):
    """Base of every options class. Each field is a number, boolean, text or `Literal`, with a default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class Option(Options):
    name: str
    type: Literal["number", "integer", "boolean", "string"]
    default: Any
    help: str = ""
    optional: bool = False
    choices: tuple[Any, ...] = ()
    bounds: dict[str, int | float] = {}

    def check(self, value: Any) -> Any:
        """`value` in this option's type. Text is parsed."""
        if self.optional and value in (None, "auto"):
            return None
        rules: dict[str, Any] = {**self.bounds, **({"allow_inf_nan": False} if self.type == "number" else {})}
        kind: Any = _TYPES[self.type]
        try:
            parsed: Any = TypeAdapter(Annotated[kind, Field(**rules)]).validate_python(value)
        except ValidationError as error:
            raise UserError(f"{self.name}: {error.errors()[0]['msg'].replace('Input ', '')} (got {value!r})") from None
        if self.choices and parsed not in self.choices:
            raise UserError(unknown(self.name, str(value), map(str, self.choices)))
        return parsed


def options_of(model: type[BaseModel]) -> tuple[Option, ...]:
    options = []
    for name, schema in model.model_json_schema().get("properties", {}).items():
        inner = schema.get("anyOf", [schema])[0]
        if inner.get("type") not in _TYPES or "default" not in schema:
            raise UserError(f"option '{name}' must be a number, boolean, text or Literal, with a default")
        options.append(
            Option(
                name=name,
                type=inner["type"],
                default=schema["default"],
                help=" ".join(schema.get("description", "").split()),
                optional="anyOf" in schema,
                choices=inner.get("enum", ()),
                bounds={bound: inner[key] for key, bound in _BOUNDS.items() if key in inner},
            )
        )
    return tuple(options)


def checked(options: Sequence[Option], given: Mapping[str, Any]) -> dict[str, Any]:
    """The given values in their types. A list stays a list: it is a sweep."""
    known = {option.name: option for option in options}
    values = {}
    for name, value in given.items():
        if name not in known:
            raise UserError(unknown("key", name, known))
        if value == []:
            raise UserError(f"{name}: a sweep needs at least one value")
        check = known[name].check
        values[name] = list(dict.fromkeys(map(check, value))) if isinstance(value, list) else check(value)
    return values


def sweep(values: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Every combination of the values that are lists."""
    swept = {name: value for name, value in values.items() if isinstance(value, list)}
    return [dict(zip(swept, point, strict=True)) for point in product(*swept.values())]
