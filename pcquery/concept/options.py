"""What a user may ask of learning."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal, get_args

from pcquery.errors import InputError, suggestion
from pcquery.logic.columns import Role

Method = Literal["contrast", "putput"]
Threshold = Literal["held-out", "elbow", "probability", "rows"]
Pruning = Literal["flows", "significance"]
Search = Literal["golden", "exhaustive"]

MOST_STATES = 64
MOST_EPOCHS = 1000


@dataclass(frozen=True, kw_only=True)
class CircuitOptions:
    """The knobs of the paper's method, ``method="putput"``. The default method needs none."""

    states: int | None = None  # of each latent variable; chosen from the number of examples
    epochs: int | None = None  # of EM
    threshold: Threshold = "held-out"  # how the high-probability region is cut
    elbow: float = 0.3  # the ratio in the paper's equation 8, for threshold="elbow"
    probability: float | None = None  # for threshold="probability"
    rows: int | None = None  # for threshold="rows"
    pruning: Pruning = "flows"
    search: Search = "golden"  # for the number of edges to prune

    def __post_init__(self) -> None:
        _choice("threshold", self.threshold, get_args(Threshold))
        _choice("pruning", self.pruning, get_args(Pruning))
        _choice("search", self.search, get_args(Search))
        _whole("states", self.states, 1, MOST_STATES)
        _whole("epochs", self.epochs, 1, MOST_EPOCHS)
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
    """Every option that shapes a rule. Python, the shell and SQL spell them alike."""

    columns: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    roles: Mapping[str, Role] = field(default_factory=dict)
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
            _choice(f"The role of {name!r}", role, get_args(Role))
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

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        """From keyword arguments or stored JSON. `None` means the default."""
        known = [option.name for option in fields(cls)]
        for name in given:
            if name not in known:
                raise InputError(f"There is no option {name!r}; {suggestion(name, known)}")
        options = {name: value for name, value in given.items() if value is not None}
        for name in {"columns", "exclude"} & options.keys():
            options[name] = names(options[name])
        if isinstance(options.get("circuit"), Mapping):
            options["circuit"] = CircuitOptions(**options["circuit"])
        return cls(**options)

    def to_json(self) -> dict[str, Any]:
        return {
            name: list(value) if isinstance(value, tuple) else value for name, value in asdict(self).items()
        }


def names(given: str | Sequence[str] | None) -> tuple[str, ...]:
    """One column's name or several."""
    return () if given is None else (given,) if isinstance(given, str) else tuple(given)


def _choice(name: str, value: object, allowed: Sequence[str]) -> None:
    if value not in allowed:
        raise InputError(f"{name} cannot be {value!r}; choose {', '.join(allowed[:-1])} or {allowed[-1]}.")


def _whole(name: str, value: object, least: int, most: int | None = None) -> None:
    if value is not None and not (isinstance(value, int) and least <= value <= (most or value)):
        span = f"from {least} to {most}" if most else f"of {least} or more"
        raise InputError(f"{name} cannot be {value!r}; give a whole number {span}.")
