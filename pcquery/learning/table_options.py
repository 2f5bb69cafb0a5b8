"""The options that name columns, sorted out by table: `--exclude refunds,orders.note`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pcquery.concept.options import Options
from pcquery.data.profile.mentions import parent_column, stored_names
from pcquery.data.source import Source
from pcquery.errors import InputError, suggestion
from pcquery.rules.folding import folded


@dataclass(frozen=True)
class TableOptions:
    main: Options  # for the table that is learned on
    name: str  # of that table
    linked: dict[str, Options] = field(default_factory=dict)
    excluded: frozenset[str] = frozenset()  # whole tables
    only_named: bool = False  # whether `columns` names linked ones, so that no others are used

    @classmethod
    def split(cls, options: Options, source: Source) -> "TableOptions":
        own = source.siblings.own_name() if source.siblings else ""
        if not options.related:
            return cls(options, own)
        places = {name: place_of(name, source, options) for name in _names(options)}

        def of_table(table: str) -> Options:
            return options.renamed(lambda name: places[name][1] if places[name][0] == table else None)

        for name in (*options.roles, *options.rolling):
            if not places[name][1]:
                raise InputError(f"{name!r} is a table; name one of its columns, as in {name}.column.")
        whole = {places[name][0] for name in options.columns or () if not places[name][1]}
        only_named = any(places[name][0] != own for name in options.columns or ())
        linked = {
            table: _for_linked(of_table(table), only_named and table not in whole)
            for table in {table for table, _ in places.values()} - {own}
        }
        excluded = frozenset(places[name][0] for name in options.exclude if not places[name][1]) - {own}
        return cls(of_table(own), own, linked, excluded, only_named)

    def of(self, table: str) -> Options:
        """For the rows of a table that a link leads to, which may be the main one."""
        if table == self.name:
            return _for_linked(self.main, self.main.columns is not None)
        return self.linked.get(table) or Options(
            plain=self.main.plain, columns=() if self.only_named else None
        )

    def also_without(self, columns: Sequence[str]) -> "TableOptions":
        return replace(self, main=replace(self.main, exclude=(*self.main.exclude, *columns)))


def place_of(name: str, source: Source, options: Options) -> tuple[str, str]:
    """The table that a name means, and its column or field. That is empty if the whole table is meant."""
    assert source.siblings is not None
    siblings, schema = source.siblings, source.schema
    if name in options.derive or folded(name) in map(folded, schema.names):
        return siblings.own_name(), name
    cuts = [len(name), *(place for place, mark in enumerate(name) if mark == ".")]
    for cut in cuts:
        if name[:cut].casefold() == siblings.own_name().casefold() and name[cut:]:
            return siblings.own_name(), name[cut + 1 :]
        try:
            table = siblings.named(name[:cut])
        except InputError:
            continue
        if column := name[cut + 1 :]:
            stored_names([column], siblings.source(table).schema)
        return table, column
    if parent_column(name, schema):
        return siblings.own_name(), name
    tables = siblings.columns()
    known = [*schema.names, *tables, *(f"{table}.{each}" for table in tables for each in tables[table])]
    raise InputError(f"There is no column or table {name!r}; {suggestion(name, known)}")


def _names(options: Options) -> tuple[str, ...]:
    return (*(options.columns or ()), *options.exclude, *options.roles, *options.rolling, *options.group)


def _for_linked(options: Options, only_named: bool) -> Options:
    titles = set(options.derive)
    options = options.renamed(lambda name: None if name in titles else name)
    return Options(
        columns=options.columns if only_named else None,
        exclude=options.exclude, roles=options.roles, rolling=options.rolling, plain=options.plain,
    )  # fmt: skip
