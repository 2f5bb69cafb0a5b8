"""What a caller hands to learning. Nothing heavy is imported, so that mistakes are refused at once."""

import inspect
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from pcquery.concept.options import Options, check_option_names
from pcquery.concept.records import Answers, ExampleSource, Origin
from pcquery.rules.links import Link

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(frozen=True)
class GivenExamples:
    """The examples before they are matched with rows. `learn` describes each field."""

    positives: Any = None
    positives_where: str | None = None
    key: str | Sequence[str] | None = None
    negatives: Any = None
    encoding: str | None = None
    tables: tuple[str, ...] = ()  # that the examples or the negatives were read from
    declared: tuple[Link, ...] = ()  # the foreign keys of the table that the positives were read from
    answers: Answers = field(default_factory=Answers)
    source: ExampleSource | None = None  # where that is not plain from the positives themselves

    def whence(self) -> ExampleSource | None:
        if self.source or (
            self.positives_where is None and not isinstance(self.positives, str | os.PathLike)
        ):
            return self.source
        if self.positives_where is not None:
            return ExampleSource(form="where", text=self.positives_where)
        path = os.path.abspath(os.path.expanduser(self.positives))
        return ExampleSource(form="file", text=path, encoding=self.encoding)

    @classmethod
    def of(cls, origin: Origin) -> "GivenExamples":
        """Those that a concept remembers."""
        negatives = origin.negatives if origin.negatives.values else None
        return cls(origin.examples, None, origin.key, negatives, answers=origin.answers, source=origin.source)


def split_arguments(**given: Any) -> tuple[GivenExamples, Options]:
    """The keyword arguments of `learn`, as the shell and SQL collect them."""
    examples = {each.name: given.pop(each.name) for each in fields(GivenExamples) if each.name in given}
    return GivenExamples(**examples), Options.of(**given)


def suggesting_options(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Answer a mistyped keyword with the nearest one, in place of Python's TypeError."""
    known = list(inspect.signature(function).parameters)

    @wraps(function)
    def checked(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        check_option_names(keywords, known)
        return function(*arguments, **keywords)

    return checked
