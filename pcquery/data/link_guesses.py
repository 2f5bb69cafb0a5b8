"""Guess links from the names of tables and columns. `link_graph` checks whether the values fit."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from inflection import pluralize, singularize

from pcquery.data.profile.column_names import name_words
from pcquery.rules.links import Link

_KEY_WORDS = ("id", "key", "code", "no", "num", "number", "uuid", "guid", "fk")
_SELF_ROLES = ("parent", "manager", "supervisor", "boss", "referrer", "referredby", "reportsto", "replyto")
# A word before a table's name may say what role the row plays, as in billing_address_id. Any other word may
# name another system, whose ids only happen to look like ours.
_ROLE = re.compile(
    r"\w{2,}(ing|ed|er|or|ee|ent|ant|ive)|from|to|by|in|out|on|of|home|away|host|guest|first|second|last|latest"
    r"|next|prev(ious)?|main|primary|secondary|default|origin(al)?|source|src|target|dest(ination)?|dst|start"
    r"|end|ship|bill|delivery|invoice|pickup|dropoff|departure|arrival|birth|return|root|top|base|sub|child"
    r"|lead|head|sales|support|rep|contact|admin|staff|favou?rite|best|left|right|white|black|reply|fk|\d+"
)
_Key = tuple[str, str]  # a table and its column


def same_noun(one: str, other: str) -> bool:
    """Tell whether two words are one noun, in the singular or the plural."""
    return not _forms(one).isdisjoint(_forms(other))


@cache
def _forms(noun: str) -> frozenset[str]:
    """Return a noun in both numbers. Neither way alone is enough: "cookies" would become "cooky"."""
    return frozenset({noun, singularize(noun), pluralize(noun)})


@dataclass(frozen=True)
class Guess:
    link: Link
    is_named: bool  # whether the column names the parent, and does not just share its key's name
    is_plain: bool = False  # whether the names alone leave little doubt, as with customer_id and customers
    is_doubtful: bool = False  # whether the column may hold another system's ids


@dataclass(frozen=True)
class Schema:
    """The column names of some tables. Data in memory has no name, and is listed under the empty one."""

    tables: Mapping[str, Sequence[str]]

    def guesses(self) -> list[Guess]:
        """Guess the links, each column's likelier parents first."""
        found: dict[Link, Guess] = {}
        for table, columns in self.tables.items():
            for guess in (guess for column in columns for guess in self._parents(table, column)):
                if len(guess.link.ends) > 1:
                    found.setdefault(guess.link, guess)
        return list(found.values())

    @cached_property
    def _words(self) -> dict[str, list[str]]:
        """Split each table's name, and drop the last words if many share them, as in orders_dataset."""
        words = {table: name_words(table.rpartition(".")[2]) for table in self.tables if table}
        while endings := Counter(own[-1] for own in words.values() if own[1:]):
            [(last, count)] = endings.most_common(1)
            if count < max(2, len(words) / 2) or [last] in words.values():
                break
            words = {table: own[:-1] if own[1:] and own[-1] == last else own for table, own in words.items()}
        return words

    @cached_property
    def _nouns(self) -> dict[str, list[str]]:
        """List what each table's rows may be called, the longest first: "wpposts", and then "posts".

        A prefix is seen through unless it names another table. The rows of order_items are not just items.
        """
        whole = {form for words in self._words.values() for form in _forms("".join(words))}

        def nouns(words: list[str]) -> Iterator[str]:
            for start in range(len(words)):
                if start and any("".join(words[first:start]) in whole for first in range(start)):
                    return
                yield "".join(words[start:])

        return {table: list(nouns(words)) for table, words in self._words.items()}

    @cached_property
    def _own_keys(self) -> dict[str, str]:
        """Find each table's column that is named like its key, such as id, customer_id or code."""
        keys = {}
        for table, columns in self.tables.items():
            spelled = {"".join(name_words(column)): column for column in columns}
            nouns = [form for noun in self._nouns.get(table, ()) for form in sorted(_forms(noun))]
            names = (
                name for word in _KEY_WORDS for noun in (*nouns, "") for name in (noun + word, word + noun)
            )
            if key := next((spelled[name] for name in names if name in spelled), None):
                keys[table] = key
        return keys

    @cached_property
    def _by_noun(self) -> dict[str, list[_Key]]:
        """List the tables that go by each noun. Those with the shortest prefix hide the others."""
        by_prefix: dict[str, dict[int, list[_Key]]] = defaultdict(lambda: defaultdict(list))
        for table, key in self._own_keys.items():
            for dropped, noun in enumerate(self._nouns.get(table, ())):
                for form in _forms(noun):
                    by_prefix[form][dropped].append((table, key))
        return {noun: tables[min(tables)] for noun, tables in by_prefix.items()}

    @cached_property
    def _by_column(self) -> dict[str, list[_Key]]:
        """List the columns of each name that may be their table's key."""
        found = defaultdict(list)
        for table, columns in self.tables.items():
            for place, column in enumerate(columns):
                words = name_words(column)
                if words != ["id"] and (not place or (words and words[-1] in _KEY_WORDS)):
                    found["".join(words)].append((table, column))
        return found

    def _called(self, noun: str) -> list[_Key]:
        return list(
            dict.fromkeys(key for form in sorted(_forms(noun)) for key in self._by_noun.get(form, ()))
        )

    def _parents(self, table: str, column: str) -> Iterator[Guess]:
        """Yield each table and key that a column may refer to."""

        def link(key: _Key) -> Link:
            return Link(table, (column,), key[0], (key[1],), "guessed")

        words = name_words(column)
        alike = self._by_column.get("".join(words), [])
        is_key = len(words) > 1 and (words[-1] in _KEY_WORDS or words[0] in ("id", "fk"))
        nouns = words if not is_key else words[:-1] if words[-1] in _KEY_WORDS else words[1:]
        # customer_id, customerid and customer all name customers.
        noun = "".join(nouns)
        named = self._called(noun) or (self._called(noun.removesuffix("id")) if noun[2:] else [])
        for key in named:
            says_id = "id" in words or (noun.endswith("id") and not self._called(noun))
            yield Guess(link(key), is_named=True, is_plain=says_id and key[0] != table)
        if noun in _SELF_ROLES and table in self._own_keys:
            yield Guess(link((table, self._own_keys[table])), is_named=True)
        elif named:  # campaigns may be a mere bridge, while campaign_descriptions has the key
            for parent, held in alike:
                is_about_it = any(own.startswith(noun) for own in self._nouns.get(parent, ()))
                if is_about_it and self.tables[parent][0] == held:
                    yield Guess(link((parent, held)), is_named=False)
        else:
            for start in range(1, len(nouns) if is_key else 0):
                is_role = all(
                    _ROLE.fullmatch(word) or self._names_a_table(word, table) for word in nouns[:start]
                )
                for key in self._called("".join(nouns[start:])):
                    # A parent that has the very column, as customers may have stripe_customer_id, is joined
                    # on it.
                    if key[0] == table or key[0] not in dict(alike):
                        is_plain = is_role and words[-1] == "id" and key[0] != table
                        yield Guess(link(key), is_named=True, is_plain=is_plain, is_doubtful=not is_role)
            yield from (Guess(link(key), is_named=False) for key in alike)
            if is_key and table and "" in self._own_keys:
                yield Guess(link(("", self._own_keys[""])), is_named=False)

    def _names_a_table(self, word: str, table: str) -> bool:
        """Tell whether a word is a table's noun, as "comment" is in comment_post_id."""
        return bool(self._called(word)) or any(same_noun(word, own) for own in self._words.get(table, ()))
