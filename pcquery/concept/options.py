"""The options of learning, which a concept stores so that it can be learned again."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import date
from typing import Any, Literal, get_args

from pcquery.errors import InputError, suggestion

Method = Literal["contrast", "putput"]
AskedRole = Literal["category", "range", "tags", "words"]  # words are tags of their own kind
Threshold = Literal["held-out", "elbow", "probability", "rows"]
Pruning = Literal["flows", "significance"]
EdgeSearch = Literal["golden", "exhaustive"]

MAX_STATES = 64
MAX_EPOCHS = 1000


@dataclass(frozen=True, kw_only=True)
class CircuitOptions:
    """The settings of the paper's method, ``method="putput"``. The default method needs none.

    Args:
        states: Of each latent variable. By default it follows the number of examples.
        epochs: Steps of EM.
        threshold: How the high-probability region is cut.
        elbow: The ratio in the paper's equation 8, for ``threshold="elbow"``.
        probability: The least probability of a row in the region, for ``threshold="probability"``.
        rows: About how many rows the region holds, for ``threshold="rows"``.
        pruning: How the circuit's edges are ranked.
        search: How the number of edges to prune is found.

    Example:
        >>> circuit = pcquery.CircuitOptions(threshold="rows", rows=300)
        >>> concept = pcquery.learn(songs, liked, key="id", method="putput", circuit=circuit)
        >>> concept.report.examples
        40
    """

    states: int | None = None
    epochs: int | None = None
    threshold: Threshold = "held-out"
    elbow: float = 0.3
    probability: float | None = None
    rows: int | None = None
    pruning: Pruning = "flows"
    search: EdgeSearch = "golden"

    def __post_init__(self) -> None:
        _choice("threshold", self.threshold, get_args(Threshold))
        _choice("pruning", self.pruning, get_args(Pruning))
        _choice("search", self.search, get_args(EdgeSearch))
        _whole("states", self.states, 1, MAX_STATES)
        _whole("epochs", self.epochs, 1, MAX_EPOCHS)
        _whole("rows", self.rows, 1)
        if not (isinstance(self.elbow, int | float) and self.elbow > 0):
            raise InputError(f"elbow is {self.elbow!r}; give a ratio above 0, such as the paper's 0.3.")
        if self.probability is not None and not (
            isinstance(self.probability, int | float) and 0 < self.probability <= 1
        ):
            raise InputError(f"probability is {self.probability!r}; give one above 0 and at most 1.")
        for name in ("probability", "rows"):
            if (self.threshold == name) != (getattr(self, name) is not None):
                raise InputError(f"threshold={name!r} and {name} go together; give both or neither.")


@dataclass(frozen=True, kw_only=True)
class Options:
    """Every option that shapes a rule. Python, the shell and SQL spell them alike; see `learn`."""

    columns: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()
    roles: dict[str, AskedRole] = field(default_factory=dict, hash=False)
    derive: dict[str, str] = field(default_factory=dict, hash=False)
    rolling: tuple[str, ...] = ()
    today: date | None = None
    plain: bool = False
    related: bool = False
    links: tuple[str, ...] = ()
    group: tuple[str, ...] = ()
    where: str | None = None
    method: Method = "contrast"
    max_conditions: int | None = None
    narrow: bool = False
    broad: bool = False
    closed: bool = False
    seed: int = 0
    circuit: CircuitOptions = field(default_factory=CircuitOptions)

    def __post_init__(self) -> None:
        _choice("method", self.method, get_args(Method))
        _whole("max_conditions", self.max_conditions, 1)
        _whole("seed", self.seed, 0, 2**31 - 1)
        for name, role in self.roles.items():
            _choice(f"The role of {name!r}", role, get_args(AskedRole))
        for name, sql in self.derive.items():
            if not (isinstance(name, str) and name.strip() and isinstance(sql, str)):
                raise InputError("A formula needs a name and its SQL; write it as debt_ratio=loan / income.")
        if not all(isinstance(link, str) for link in self.links):
            raise InputError("A link is a text; write it as orders.customer_id=customers.id.")
        if self.narrow and self.broad:
            raise InputError("narrow and broad pull in opposite directions; give one of them.")
        if self.method != "putput" and self.circuit != CircuitOptions():
            raise InputError(
                "The circuit's options belong to the paper's method; add method putput, or drop them."
            )

    @property
    def beta(self) -> float:
        """How many times as much recall counts as precision."""
        return 0.5 if self.narrow else 2.0 if self.broad else 1.0

    def renamed(self, new_name: Callable[[str], str | None]) -> "Options":
        """With other names for the columns, and without those that get `None`. SQL is left as it is."""

        def each(names: Iterable[str]) -> tuple[str, ...]:
            return tuple(filter(None, map(new_name, names)))

        return replace(
            self,
            columns=None if self.columns is None else each(self.columns),
            exclude=each(self.exclude),
            group=each(self.group),
            rolling=each(self.rolling),
            roles={new: role for name, role in self.roles.items() if (new := new_name(name))},
        )

    @classmethod
    def of(cls, **given: Any) -> "Options":
        """From the looser forms that callers use: lists, one name alone, a dict, and `None` for a default."""
        check_option_names(given, OPTION_NAMES)
        options = {name: value for name, value in given.items() if value is not None}
        for name in {"columns", "exclude", "group", "rolling", "links"} & options.keys():
            options[name] = column_names(options[name])
        if isinstance(options.get("today"), str):
            options["today"] = date.fromisoformat(options["today"])
        if options.get("links"):
            options["related"] = True
        for name in {"narrow", "broad", "closed", "plain", "related"} & options.keys():
            options[name] = bool(options[name])
        if isinstance(circuit := options.get("circuit"), Mapping):
            check_option_names(circuit, CIRCUIT_OPTION_NAMES)
            options["circuit"] = CircuitOptions(**circuit)
        for name in ("roles", "derive"):
            try:
                options[name] = dict(options.get(name, {}))
            except (TypeError, ValueError):
                raise InputError(f"{name} cannot be {options[name]!r}; give a dict, by name.") from None
        return cls(**options)


OPTION_NAMES = tuple(option.name for option in fields(Options))
CIRCUIT_OPTION_NAMES = tuple(option.name for option in fields(CircuitOptions))


def check_option_names(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise InputError(f"There is no option {name!r}; {suggestion(name, known)}")


def column_names(given: str | Sequence[str] | None) -> tuple[str, ...]:
    """One column's name or several."""
    return () if given is None else (given,) if isinstance(given, str) else tuple(given)


def _choice(name: str, value: object, allowed: Sequence[str]) -> None:
    if value not in allowed:
        raise InputError(f"{name} cannot be {value!r}; choose {', '.join(allowed[:-1])} or {allowed[-1]}.")


def _whole(name: str, value: object, least: int, most: int | None = None) -> None:
    if value is not None and not (type(value) is int and least <= value <= (most or value)):
        span = f"from {least} to {most}" if most else f"of {least} or more"
        raise InputError(f"{name} cannot be {value!r}; give a whole number {span}.")
