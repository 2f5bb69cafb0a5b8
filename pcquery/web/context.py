"""What the routes share, and how each gets at it."""

from collections import defaultdict
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from flask import current_app

from pcquery.web.desk import Desk, Memory
from pcquery.web.site import Site
from pcquery.web.work import Work


@dataclass(frozen=True)
class Shared:
    site: Site
    running: dict[str, Work] = field(default_factory=dict)  # by the name that the page gave each request
    memories: dict[str, Memory] = field(default_factory=lambda: defaultdict(Memory))  # by draft


def shared() -> Shared:
    return current_app.extensions["pcquery"]


def desk_of(draft: str) -> AbstractContextManager[Desk]:
    return Desk.of(shared().site, shared().memories[draft], draft)
