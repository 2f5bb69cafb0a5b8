"""The options of learning, which a concept stores so that it can be learned again."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Literal, get_args

from pcquery.declarations import build, check_choice, check_choices, check_whole, declarations, declare
from pcquery.errors import InputError
from pcquery.notices import option

Method = Literal["contrast", "putput"]
AskedRole = Literal["category", "range", "tags", "words"]  # Words are tags of their own kind.
Threshold = Literal["held-out", "elbow", "probability", "rows"]
Pruning = Literal["flows", "significance"]
EdgeSearch = Literal["golden", "exhaustive"]

MAX_STATES = 64
MAX_EPOCHS = 1000
MAX_LEAD = 36_500  # days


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

    states: int | None = declare("whole", "Of each latent variable.")
    epochs: int | None = declare("whole", "Of EM.")
    threshold: Threshold = declare(
        "text", "How the likely region is cut.", default="held-out", choices=get_args(Threshold)
    )
    elbow: float = declare("number", "For the elbow.  [default: 0.3]", default=0.3, metavar="RATIO")
    probability: float | None = declare("number", "Cut at this probability.", metavar="P")
    rows: int | None = declare("whole", "Cut at about this many rows.")
    pruning: Pruning = declare("text", "How edges are ranked.", default="flows", choices=get_args(Pruning))
    search: EdgeSearch = declare("text", "How many to prune.", default="golden", choices=get_args(EdgeSearch))

    def __post_init__(self) -> None:
        check_choices(self)
        check_whole("states", self.states, 1, MAX_STATES)
        check_whole("epochs", self.epochs, 1, MAX_EPOCHS)
        check_whole("rows", self.rows, 1)
        if not (isinstance(self.elbow, int | float) and self.elbow > 0):
            raise InputError(
                f"{option('elbow')} is {self.elbow!r}; give a ratio above 0, such as the paper's 0.3."
            )
        if self.probability is not None and not (
            isinstance(self.probability, int | float) and 0 < self.probability <= 1
        ):
            raise InputError(
                f"{option('probability')} is {self.probability!r}; give one above 0 and at most 1."
            )
        for name in ("probability", "rows"):
            if (self.threshold == name) != (getattr(self, name) is not None):
                raise InputError(
                    f"{option('threshold', name)} and {option(name)} go together; give both or neither."
                )


@dataclass(frozen=True, kw_only=True)
class Options:
    """Every option that shapes a rule. `pcquery.learn` describes each of them."""

    columns: tuple[str, ...] | None = declare("columns", "Use only these columns.")
    exclude: tuple[str, ...] = declare("columns", "Do not use these columns, or linked tables.", default=())
    roles: dict[str, AskedRole] = declare(
        "pairs",
        "Read a column as category, range, tags or words.",
        metavar="COL=ROLE",
        flags=("--role", "--roles"),
    )
    derive: dict[str, str] = declare(
        "pairs", "Learn from a formula too, such as ratio=loan/income.", metavar="NAME=SQL"
    )
    rolling: tuple[str, ...] = declare(
        "columns", "Read a date as its age, so that the view moves with the calendar.", default=()
    )
    today: date | None = declare("day", "Pin the concept to this day, as for an old export.")
    as_of: str | None = declare(
        "text", "See each example as it stood before this date: a column, or one day.", metavar="COL|DATE"
    )
    lead: int = declare("whole", "With --as-of: see it so many days earlier.", default=0, metavar="DAYS")
    time_index: tuple[str, ...] = declare(
        "columns", "With --as-of: when a table's rows came to be.  [default: found unaided]",
        default=(), metavar="TABLE.COL",
    )  # fmt: skip
    complete: bool = declare(
        "flag", "The list has every row that belongs: find its exact rule.", default=False
    )
    meaning: tuple[str, ...] = declare(
        "columns", "Also test closeness in meaning: of vectors, or of embedded text.", default=()
    )
    plain: bool = declare("flag", "Try no words, parts of dates, pieces of text or fields.", default=False)
    related: bool = declare("flag", "Learn from linked tables too, up to three links away.", default=False)
    links: tuple[str, ...] = declare(
        "several", "A link that is not declared. Implies --related.",
        default=(), metavar="CHILD.COL=PARENT.COL", flags=("--link", "--links"),
    )  # fmt: skip
    group: tuple[str, ...] = declare(
        "columns", "Examples come in groups, such as albums.  [default: found unaided]", default=()
    )
    where: str | None = declare("text", "Learn and select only among these rows.", metavar="SQL")
    method: Method = declare(
        "text", "putput is the paper's.  [default: contrast]", default="contrast", choices=get_args(Method)
    )
    max_conditions: int | None = declare("whole", "A hard cap; spare room may take weaker hints.")
    narrow: bool = declare("flag", "Lean toward fewer, surer rows.", default=False)
    broad: bool = declare("flag", "Lean toward missing no row.", default=False)
    closed: bool = declare("flag", "Keep out values never seen: IN, never NOT IN.", default=False)
    seed: int = declare("whole", "For sampling.  [default: 0]", default=0)
    circuit: CircuitOptions = declare("record", "For --method putput only", default=CircuitOptions())

    def __post_init__(self) -> None:
        check_choices(self)
        check_whole("max_conditions", self.max_conditions, 1)
        check_whole("seed", self.seed, 0, 2**31 - 1)
        self._check_dating()
        self._check_complete()
        for name, role in self.roles.items():
            check_choice(f"The role of {name!r}", role, get_args(AskedRole))
        for name, sql in self.derive.items():
            if not (isinstance(name, str) and name.strip() and isinstance(sql, str)):
                raise InputError("A formula needs a name and its SQL; write it as debt_ratio=loan / income.")
        if not all(isinstance(link, str) for link in self.links):
            raise InputError("A link is a text; write it as orders.customer_id=customers.id.")
        if self.narrow and self.broad:
            raise InputError(
                f"{option('narrow')} and {option('broad')} pull in opposite directions; give one of them."
            )
        if self.method != "putput" and self.circuit != CircuitOptions():
            raise InputError(
                f"The circuit's options belong to the paper's method; add {option('method', 'putput')}, "
                "or drop them."
            )
        if self.links:
            object.__setattr__(self, "related", True)

    def _check_dating(self) -> None:
        if isinstance(self.as_of, date):
            object.__setattr__(self, "as_of", self.as_of.isoformat())
        if self.as_of is not None and not (isinstance(self.as_of, str) and self.as_of.strip()):
            raise InputError(
                f"{option('as_of')} cannot be {self.as_of!r}; name a column, or a day such as 2021-01-31."
            )
        check_whole("lead", self.lead, 0, MAX_LEAD)
        for name in "lead", "time_index":
            if getattr(self, name) and self.as_of is None:
                raise InputError(
                    f"{option(name)} is about examples with dates; give {option('as_of', ...)} too."
                )

    def _check_complete(self) -> None:
        others = (
            (self.as_of, option("as_of"), "holds the rule against the table as it is today"),
            (self.group, option("group"), "takes each row as it is listed, or not"),
            (self.meaning, option("meaning"), "looks for the query that made the list"),
            (self.method == "putput", option("method", "putput"), "has a method of its own"),
        )
        for is_given, name, reason in others:
            if self.complete and is_given:
                raise InputError(f"{option('complete')} {reason}, so it does not go with {name}; drop one.")

    @classmethod
    def of(cls, **arguments: Any) -> "Options":
        """Make the options from keywords in the loose forms that callers use."""
        return build(cls, arguments)

    @property
    def beta(self) -> float:
        """Recall counts this many times as much as precision."""
        return 0.5 if self.narrow else 2.0 if self.broad else 1.0

    def renamed(self, new_name: Callable[[str], str | None]) -> "Options":
        """Rename each column that an option names, and drop those that get `None`. SQL is left as it is."""
        changes: dict[str, Any] = {
            name: tuple(filter(None, map(new_name, getattr(self, name))))
            for name, declared in declarations(Options).items()
            if declared.form == "columns" and getattr(self, name) is not None
        }
        roles = {new: role for name, role in self.roles.items() if (new := new_name(name))}
        return replace(self, roles=roles, **changes)
