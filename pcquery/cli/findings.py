"""Printing what `explain`, `evaluate`, `refine`, `diff` and `check` found, for a terminal or as Markdown."""

import re
from collections.abc import Callable, Sequence
from textwrap import indent
from typing import Any

from pcquery.cli.terminal import facts, heading, say, table
from pcquery.concept.records import Matching
from pcquery.concept.summary import matching_lines
from pcquery.curate.results import (
    Backtest,
    Change,
    Check,
    Checks,
    Evaluation,
    Explanation,
    Meaning,
    Row,
    RowExplanation,
    backtest_figures,
    meaning_rows,
    sizes,
)
from pcquery.curate.row_text import (
    JUDGED_CELLS,
    MAX_CELLS,
    WIDEST_CELL,
    cell_lines,
    cells,
    is_long,
    label,
    standing,
    wrapped,
)
from pcquery.notices import option
from pcquery.rules.rule import Rule
from pcquery.rules.text import cell_text, column_name, counted, heading_of, listed, literal, tidy
from pcquery.rules.wording import difference

_EVALUATED_ROWS = 5  # With so many of each kind of mistake, all fits a screen.
_MAX_ROWS = 20
_WIDEST_TITLE = 60
_DECIDING_CELLS = 3


def show_explanation(found: Explanation, rule: Rule) -> None:
    say(f"{found['selected']:,} of {counted(found['rows'], 'row')} pass every clause.\n", bold=True)
    steps = [("", f"{found['rows']:,}", f"{found['examples']:,}", "", "the whole table")]
    steps += [
        (
            str(s["clause"]),
            f"{s['rows_left']:,}",
            f"{s['examples_left']:,}",
            f"{s['removes_alone']:,}",
            s["rule"],
        )
        for s in found["waterfall"]
    ]
    table(steps, headers=("", "rows left", "examples left", "alone removes", "clause"), numbers=range(4))
    show_meanings(found["meanings"], found["in_words"])
    if found["best_new_members"]:
        _rows("The best new members", found["best_new_members"])
        _rows("The least typical", found["least_typical"])
    else:
        _rows("Some new members" if found["examples"] else "Some members", found["new_members"])
    _rows("Near misses, which fail just one clause", found["near_misses"], rule)
    left_out = found["examples"] - found["covered"]
    _rows(f"{counted(left_out, 'example')} left out", found["examples_left_out"], rule, left_out)
    if words := found["words_to_allow"]:
        heading("Words that may be worth allowing, and the rows that each would bring in")
        flags = (option("allow", {one["column"]: one["word"]}) for one in words)
        table(
            ((flag, counted(one["rows"], "row")) for flag, one in zip(flags, words, strict=True)),
            numbers=(1,),
        )


def show_meanings(meanings: Sequence[Meaning], in_words: Sequence[str]) -> None:
    for line in in_words:
        say("\n" + wrapped(line, 2))
    for found in meanings:
        for title, rows in meaning_rows(found):
            _rows(title, rows)


def show_row(found: RowExplanation) -> None:
    say(f"{label(found['row'])} {standing(found)}.\n", bold=True)
    lines = []
    for verdict in found["clauses"]:
        lines.append((str(verdict["clause"]), "passes" if verdict["passes"] else "FAILS", verdict["rule"]))
        lines.append(("", "", f"  here, {cells(verdict['cells'], JUDGED_CELLS)}"))
        for found_rows in verdict.get("linked", ()):
            count, rows = found_rows["count"], found_rows["rows"]
            lead = f"  from {counted(count, 'row')} of {column_name(found_rows['table'])}"
            lead += ", such as" if count > len(rows) else ""
            lines.append(("", "", f"{lead}:" if rows else lead))
            lines += [("", "", f"    {cells(row, JUDGED_CELLS)}") for row in rows if row]
    table(lines, numbers=(0,))
    if found["score"] is not None:
        heading(f"Its score is {found['score']}")
        earned = [
            (
                f"{line['points']:+}",
                line["reason"] + (f", in branch {line['branch']}" if line["branch"] else ""),
            )
            for line in found["points"]
        ]
        table(earned, numbers=(0,))


def show_evaluation(found: Evaluation, rule: Rule) -> None:
    hits, extra, missed = found["true_positives"], found["false_positives"], found["false_negatives"]
    lines = [
        ("Precision", f"{found['precision']:.3f}  {hits:,} of the {hits + extra:,} selected rows are true"),
        ("Recall", f"{found['recall']:.3f}  {hits:,} of the {hits + missed:,} true rows are selected"),
        ("F1", f"{found['f1']:.3f}"),
    ]
    facts(lines + (matching_lines("True rows", Matching(**found["matching"])) if found["matching"] else []))
    _rows(
        f"{extra:,} wrongly selected, the least like the true rows first",
        found["wrongly_selected"][:_EVALUATED_ROWS],
        total=extra,
    )
    _rows(
        f"{missed:,} missed, those that fail the most clauses first",
        found["missed"][:_EVALUATED_ROWS],
        rule,
        missed,
    )


def show_backtest(found: Backtest) -> None:
    say(
        f"Learned from the {counted(found['earlier'], 'event')} up to {found['day']}, the rule is\n",
        bold=True,
    )
    say(indent(found["rule"], "  ") + "\n", fg="cyan", bold=True)
    facts(backtest_figures(found))


def show_change(found: Change) -> None:
    if found["before"] == found["after"]:
        say("The rule stays the same:\n", bold=True)
        say(indent(found["after"], "  "))
    else:
        say("The rule changes:\n", bold=True)
        for mark, line in difference(found["before"], found["after"]):
            say(f"{mark} {line}", fg={"-": "red", "+": "green"}.get(mark))
    say("\n" + "\n".join([*found["why"], sizes(found)]))
    _rows("Entering", found["entering_rows"], total=found["entering"] or 0)
    _rows("Leaving", found["leaving_rows"], total=found["leaving"] or 0)


def show_checks(found: Checks) -> None:
    for number, (name, check) in enumerate(found["views"].items()):
        say(f"\n{name}" if number else name, bold=True)
        show_check(check)
    if not found["views"]:
        say("The database has no views of pcquery's, so there is nothing to check.")


def show_check(found: Check) -> None:
    for problem in found["problems"]:
        say(f"{problem['kind']}: {problem['message']}", fg="red")
    if found["ok"]:
        sizes = f"{counted(found['selected'] or 0, 'row')} now, {found['selected_then']:,} when made"
        view = (
            f"the view has {counted(found['in_view'], 'row')}; the rule selects "
            if "in_view" in found
            else ""
        )
        say(f"OK: {view}{sizes}.")
    for line in found.get("precision", ()):
        say(f"Precision {line}.")
    if found["unseen"]:
        heading("Values that learning never saw, and an open condition lets in (ban one with refine --never)")
        rows = [
            (column_name(v["column"]), literal(v["value"]), counted(v["rows"], "row"))
            for v in found["unseen"]
        ]
        table(rows, numbers=(2,))


def _rows(title: str, rows: Sequence[Row], rule: Rule | None = None, total: int = 0) -> None:
    if not rows:
        return
    rows = rows[:_MAX_ROWS]
    heading(title)
    if any(len(row["title"]) > _WIDEST_TITLE or any(map(is_long, row["cells"].values())) for row in rows):
        for row in rows:
            _record(row, rule)
    else:
        headers, lines = grid(rows, rule)
        table(lines, headers=headers)
    if total > len(rows):
        say(f"  and {total - len(rows):,} more", dim=True)


def _record(row: Row, rule: Rule | None) -> None:
    """Print a row on lines of its own, since a table would have to cut its text short."""
    notes = [f"score {row['score']}"] if "score" in row else []
    notes += [_failed_clauses(row)] if rule else []
    say(wrapped("  " + "; ".join([label(row), *notes])), fg="cyan")
    for line in cell_lines({name: cell for name, cell in row["cells"].items() if name not in row["key"]}):
        say(line)


def _failed_clauses(row: Row) -> str:
    if not row["fails"]:
        return "passes the rule, but the view leaves it out"
    return (
        f"fails {'clauses' if len(row['fails']) > 1 else 'clause'} {listed(list(map(str, row['fails'])), 8)}"
    )


def grid(rows: Sequence[Row], rule: Rule | None = None) -> tuple[list[str], list[list[str]]]:
    """Lay rows out by key and title, with the cells that keep them out of `rule`, or all tested cells."""
    rows, titled = rows[:_MAX_ROWS], any(row["title"] for row in rows)
    names = list(dict.fromkeys(name for row in rows for name in row["cells"] if name not in row["key"]))[
        :MAX_CELLS
    ]
    headers = [*map(column_name, rows[0]["key"]), *([""] if titled else [])]
    headers += ["why not"] if rule else map(heading_of, names)
    lines = []
    for row in rows:
        line = [str(row["score"])] if "score" in row else []
        line += map(cell_text, row["key"].values())
        line += [_brief(row["title"], _WIDEST_TITLE)] if titled else []
        line += [_why_out(row, rule)] if rule else [_brief(row["cells"].get(name, "-")) for name in names]
        lines.append(line)
    return ["score", *headers] if "score" in rows[0] else headers, lines


def _why_out(row: Row, rule: Rule) -> str:
    if not row["fails"]:
        return _failed_clauses(row)
    labels = rule.labels()
    names = [labels[condition.feature] for number in row["fails"] for condition in rule.clauses[number - 1]]
    clauses = _failed_clauses(row).removeprefix("fails ")
    deciding = {name: row["cells"][name] for name in names if name not in row["key"]}
    shown = [
        f"{heading_of(name)} = {_brief(cell, spell=literal)}"
        for name, cell in (deciding or row["key"]).items()
    ]
    return f"{clauses}: {listed(shown, _DECIDING_CELLS)}"


def _brief(cell: Any, width: int = WIDEST_CELL, spell: Callable[[Any], str] = cell_text) -> str:
    text = spell(tidy(cell))
    return text if len(text) <= width else text[: width - 3] + "..."


def change_as_markdown(found: Change) -> str:
    lines = "\n".join(f"{mark} {line}" for mark, line in difference(found["before"], found["after"]))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", lines))])
    parts = [
        f"**The rule {'stays the same' if found['before'] == found['after'] else 'changes'}**",
        f"{fence}diff\n{lines}\n{fence}",
        *map(_escape_markdown, [*found["why"], sizes(found)]),
        _markdown_table("Entering", found["entering_rows"], found["entering"]),
        _markdown_table("Leaving", found["leaving_rows"], found["leaving"]),
    ]
    return "\n\n".join(filter(None, parts))


def _markdown_table(title: str, rows: Sequence[Row], total: int | None) -> str:
    if not rows:
        return ""
    headers, lines = grid(rows)
    cells = [
        list(map(_escape_markdown, headers)),
        ["---"] * len(headers),
        *(list(map(_escape_markdown, line)) for line in lines),
    ]
    some = f" ({len(lines)} of {total:,})" if total and total > len(lines) else ""
    return f"**{title}**{some}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _escape_markdown(text: str) -> str:
    """Escape text from a table, so that a mention, a link or a tag in it is not acted on."""
    return re.sub(r"([\\`*_\[\]<>|~&$#!]|:(?=//))", r"\\\1", text).replace("@", "@<!---->")
