"""Write the commands that would do from a shell what a person has done on the page."""

import os
from collections.abc import Iterator
from typing import Any

from pcquery.concept.concept import Concept
from pcquery.concept.options import Options
from pcquery.concept.records import Ranking
from pcquery.declarations import declarations
from pcquery.notices import command, listening, option
from pcquery.service.drafts import Draft
from pcquery.web.site import Site

# The page offers these files for download.
CONCEPT_FILE, EXAMPLES_FILE = "concept.json", "examples.csv"


@listening("shell")
def commands_of(site: Site, draft: Draft, concept: Concept) -> list[str]:
    """Return `learn` and `refine` if they can say all that was done, and else the making of the view."""
    view, origin, kinds = draft.view or "NAME", concept.origin, {step.kind for step in draft.steps}
    if draft.view and not draft.steps:
        return [command("show", site.database, view)]
    corrections = list(_corrections(draft))
    if (
        kinds - {"tick", "untick", "dismiss", "skip", "options", "ranking", "never", "allow", "ignore"}
        or origin.events.values
        or (draft.view and kinds - {"never", "allow", "ignore"})
    ):
        return [
            command("create-view", site.database, view, CONCEPT_FILE, *[option("replace")] * bool(draft.view))
        ]
    place = [site.target] if site.is_files and not os.path.isdir(site.target) else [site.target, draft.name]
    key = [word for name in origin.key for word in (option("key"), name)]
    flags = [*key, *_option_flags(origin.options or Options()), *_ranking_flags(concept.ranking)]
    learning = (
        []
        if draft.view
        else [command("learn", *place, option("positives"), EXAMPLES_FILE, *flags, option("view"), view)]
    )
    return [*learning, *(command("refine", site.database, view, *words) for words in corrections)]


def _corrections(draft: Draft) -> Iterator[tuple[str, str]]:
    for step in draft.steps:
        if step.kind in ("never", "allow", "ignore"):
            yield option(step.kind), f"{step.values['column']}={step.values['value']}"


def _option_flags(options: Options) -> Iterator[Any]:
    for name in declarations(Options):
        if (value := getattr(options, name)) != getattr(Options(), name):
            flag = option(name)
            for item in value if isinstance(value, tuple) else [value]:
                yield from (
                    [flag]
                    if item is True
                    else [flag, f'"{item}"' if isinstance(value, tuple) and "," in item else item]
                )


def _ranking_flags(ranking: Ranking) -> Iterator[Any]:
    yield from [option("top"), ranking.top] if ranking.top else [option("ranked")] * ranking.ranked
    yield from [option("new_only")] * ranking.new_only
    for cap in ranking.most_per:
        yield from (option("most_per"), f"{','.join(column.name for column in cap.columns)}={cap.most}")
