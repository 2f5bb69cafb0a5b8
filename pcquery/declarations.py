"""How an option is declared once for Python, the shell and SQL.

An option is a field of a frozen dataclass that is made with `declare`. The shell builds its flags from these
fields, and SQL its parameters. All three ways in hand their arguments to `build`, which accepts the looser
forms that people type. Nothing heavy is imported, so that a mistake is refused at once.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import date, datetime
from typing import Any, Literal, TypeVar, assert_never

from pcquery.errors import InputError, suggestion
from pcquery.notices import option

Record = TypeVar("Record")

Form = Literal[
    "flag",  # It is on or off.
    "text",  # It is passed on as it is: SQL, a name, a path, or in Python any data.
    "whole",  # It is a whole number.
    "number",
    "day",
    "columns",  # It names one column or several. The shell takes them with commas between.
    "several",  # It is one value or several. The shell takes the option several times.
    "pairs",  # It is a dict by name. The shell takes NAME=VALUE several times.
    "lists",  # The same, but each name has one value or several.
    "record",  # It is another record of options, or a dict of them. The shell has a flag for each.
]


@dataclass(frozen=True)
class Declaration:
    """What the ways in need to know of an option, besides its name and its default."""

    form: Form
    help: str  # This and the next two are for the shell.
    metavar: str | None = None
    flags: tuple[str, ...] = ()  # They replace the flag that the option's name would give.
    choices: tuple[str, ...] = ()
    record: type | None = None  # The form "record" holds one of these.


def declare(
    form: Form,
    help: str,
    *,
    default: Any = None,
    metavar: str | None = None,
    flags: tuple[str, ...] = (),
    choices: tuple[str, ...] = (),
) -> Any:
    """Make the dataclass field of an option."""
    record = type(default) if form == "record" else None
    metadata = {"option": Declaration(form, help, metavar, flags, choices, record)}
    if form in ("pairs", "lists"):
        return field(default_factory=dict, hash=False, metadata=metadata)
    return field(default=default, metadata=metadata)


def part(record: type) -> Any:
    """Make a field that holds another record of options, which callers give along with this record's."""
    return field(default_factory=record, metadata={"part": record})


def declarations(record: type) -> dict[str, Declaration]:
    """Return the options of a record and of its parts, by name."""
    found: dict[str, Declaration] = {}
    for member in fields(record):
        if "part" in member.metadata:
            found |= declarations(member.metadata["part"])
        elif "option" in member.metadata:
            found[member.name] = member.metadata["option"]
    return found


def build(record: type[Record], arguments: Mapping[str, Any], **others: Any) -> Record:
    """Make a record from a caller's arguments, in which `None` stands for the default.

    An argument that is no option of the record is refused, so that none can be dropped in silence.
    `others` are the record's fields that are not options.
    """
    check_names(arguments, declarations(record))
    for member in fields(record):  # type: ignore[arg-type]
        if inner := member.metadata.get("part"):
            others[member.name] = build(inner, {name: arguments.get(name) for name in declarations(inner)})
        elif "option" in member.metadata and (given := arguments.get(member.name)) is not None:
            others[member.name] = _strict(member.name, member.metadata["option"], given)
    return record(**others)


def check_names(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise InputError(f"There is no option {name!r}; {suggestion(name, known)}")


def check_choices(record: object) -> None:
    """Refuse a record in which an option has a value that is not among its choices."""
    for name, declared in declarations(type(record)).items():
        if declared.choices:
            check_choice(option(name), getattr(record, name), declared.choices)


def check_choice(subject: str, value: object, allowed: Sequence[str]) -> None:
    if value not in allowed:
        raise InputError(f"{subject} cannot be {value!r}; choose {', '.join(allowed[:-1])} or {allowed[-1]}.")


def check_whole(name: str, value: object, least: int, most: int | None = None) -> None:
    if value is not None and not (type(value) is int and least <= value <= (most or value)):
        span = f"from {least} to {most}" if most else f"of {least} or more"
        raise InputError(f"{option(name)} cannot be {value!r}; give a whole number {span}.")


def _strict(name: str, declared: Declaration, given: Any) -> Any:
    """Convert an argument to the one type that its field has. The record checks the value."""
    match declared.form:
        case "flag":
            return bool(given)
        case "day":
            return _day(name, given)
        case "columns":
            names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
            if not all(isinstance(column, str) for column in names):
                raise InputError(
                    f"{option(name)} cannot be {given!r}; give a column's name, or a list of them."
                )
            return names
        case "several":
            return _several(given)
        case "pairs":
            return _pairs(name, given)
        case "lists":
            return {key: _several(values) for key, values in _pairs(name, given).items()}
        case "record":
            assert declared.record is not None
            return (
                given if isinstance(given, declared.record) else build(declared.record, _pairs(name, given))
            )
        case "text" | "whole" | "number":
            return given
        case _:
            assert_never(declared.form)


def _several(given: Any) -> tuple[Any, ...]:
    """Accept one value or a list of them. A composite key is a tuple within a list."""
    return tuple(given) if isinstance(given, list | tuple | set | range) else (given,)


def _pairs(name: str, given: Any) -> dict[str, Any]:
    try:
        return dict(given)
    except (TypeError, ValueError):
        raise InputError(f"{option(name)} cannot be {given!r}; give a dict, by name.") from None


def _day(name: str, given: Any) -> date:
    """Accept a date, a timestamp, or the ISO text of either. Other spellings can be read in two ways."""
    try:
        return datetime.fromisoformat(str(given).strip()).date()
    except ValueError:
        raise InputError(f"{option(name)} cannot be {given!r}; give a day such as 2021-01-31.") from None
