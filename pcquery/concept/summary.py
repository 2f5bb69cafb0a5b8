"""What learning measured, in words. The terminal, the notebook and the report all say the same."""

import re
from collections import defaultdict
from collections.abc import Iterable
from html import escape

from pcquery.concept.precision import precision_lines
from pcquery.concept.ranking import ranking_text
from pcquery.concept.records import (
    IN_PREDICATE,
    VECTORS,
    Comparison,
    ConceptData,
    Matching,
    Origin,
    Report,
)
from pcquery.notices import current_reader, option
from pcquery.rules.entropy import aggregated_entropy
from pcquery.rules.text import column_name, counted, listed, literal, percent, printable, tidy
from pcquery.rules.wording import describe, legend, on_one_line

_MAX_NAMES = 8
_MAX_LINKS = 12


FAIR_DRAW = "Recall assumes that the examples are a fair draw of all the rows that you mean."
DRIVERS = (
    "No short rule is exact. Listed rows are commonest in these segments, by the rates of rows held out:"
)


def figures(concept: ConceptData) -> list[tuple[str, str]]:
    """Return each headline figure that is known, with its label."""
    report = concept.report
    found = []
    if report.rows:
        found.append(
            ("Selects", f"{report.selected:,} of {counted(report.rows, 'row')} ({percent(report.share)})")
        )
    if report.complete:
        found += _comparison_lines(concept, report.complete)
    elif report.examples:
        then = ", as they stood" if concept.origin.events.values else ""
        found.append(("Covers", f"{report.covered:,} of {examples_text(report)}{then}"))
    if view := ranking_text(concept.ranking):
        found.append(
            ("View", view + ("" if report.in_view is None else f": {counted(report.in_view, 'row')}"))
        )
    if report.by_key:
        were = "was" if report.by_key == 1 else "were"
        found.append(("", f"{report.by_key:,} of them tie with rows left out, and {were} taken by key alone"))
    found += [("Precision", text) for text in precision_lines(concept)]
    if report.complete:
        return found + _held_out_lines(concept, report.complete)
    if report.recall is not None and has_recall(report):
        whose = " for the view's rows" if concept.ranking.cuts_by_score else ""
        whose += ", not counting the examples" if concept.ranking.new_only else ""
        found += [("Recall", f"about {percent(report.recall)}{_interval(report)}{whose}"), ("", FAIR_DRAW)]
        if report.lift is not None:
            found.append(("Lift", f"{report.lift:,.1f} times as likely to select an example as a random row"))
    return found


def _comparison_lines(concept: ConceptData, found: Comparison) -> list[tuple[str, str]]:
    """Say whether the rule selects a complete list exactly, and name the exceptions."""
    label = "As learned" if concept.origin.uncorrected else "The list"
    if found.is_exact:
        these = f"these {counted(concept.report.examples, 'row')}".replace("these 1 ", "this ")
        return [(label, f"Exact: {'the listed rows' if concept.origin.uncorrected else these} and no others")]
    lines = [(label, f"Not exact: {counted(found.extra, 'row')} extra, and {found.missing:,} missing")]
    for name, rows, count in (
        ("Extra", found.extra_rows, found.extra),
        ("Missing", found.missing_rows, found.missing),
    ):
        if keys := [" ".join(map(literal, row)) for row in rows.values[:_MAX_LINKS]]:
            more = f" and {count - len(keys):,} more" if count > len(keys) else ""
            lines.append((name, f"{' '.join(map(column_name, rows.columns))} {', '.join(keys)}{more}"))
    return lines


def _held_out_lines(concept: ConceptData, found: Comparison) -> list[tuple[str, str]]:
    report, lines = concept.report, []
    if report.recall is None or not has_recall(report):
        return []
    if not found.is_exact:
        as_learned = (
            " for the rule as learned" if concept.origin.uncorrected or concept.ranking.changes_rows else ""
        )
        lines.append(("Precision", f"about {percent(found.precision)}{as_learned}, on rows held out"))
    if concept.ranking.cuts_by_score:
        lines.append(("Recall", f"about {percent(report.recall)}{_interval(report)} for the view's rows"))
    elif not found.is_exact:
        lines.append(("Recall", f"about {percent(report.recall)}{_interval(report)}, on rows held out"))
    return lines


def driver_lines(report: Report) -> list[tuple[str, str, str, str]]:
    """Put each driver into words: its rule, its size, its rate, and its share of the list."""
    return [
        (
            on_one_line(one.rule),
            counted(one.rows, "row"),
            f"{percent(one.rate)} against {percent(one.rate_outside)} elsewhere",
            f"{percent(one.share)} of the list",
        )
        for one in report.drivers
    ]


def hindsight_text(date: str) -> str:
    return (
        f"The rule rests on what happened at or after the examples' {column_name(date)}, so its view would "
        f"find nobody beforehand; learn from what came before with {option('as_of', date)}."
    )


def has_recall(report: Report) -> bool:
    """Say whether there is a recall to show. That of a rule which is no better than chance means nothing."""
    return report.recall is not None and report.beyond_chance


def details(concept: ConceptData) -> list[tuple[str, str]]:
    """Return the figures that take more explaining, each with its explanation."""
    rule, fidelity = concept.rule, concept.report.fidelity
    found = [
        ("Length", f"{counted(rule.size, 'condition')} in {counted(len(rule.clauses), 'clause')}"),
        ("Entropy", f"{aggregated_entropy(rule):,.2f} bits: how hard the rule is to read; less is easier"),
    ]
    if fidelity is not None:
        is_putput = concept.origin.options is not None and concept.origin.options.method == "putput"
        model = "the circuit" if is_putput else "the model behind it"
        gloss = f"how closely the rule copies {model}, from 0 to 1. It is not accuracy"
        found.append(("Fidelity", f"{fidelity:.2f}: {gloss}"))
    for number, gap in enumerate(concept.report.complete.gaps if concept.report.complete else ()):
        bound, below, above = (literal(tidy(value)) for value in (gap.bound, gap.below, gap.above))
        found.append(
            (
                "" if number else "Gaps",
                f"{gap.feature}: the bound {bound} lies in the gap from {below} to {above}",
            )
        )
    return found


def examples_text(report: Report) -> str:
    """Count the examples in words, as in "60 examples, from 6 albums"."""
    return counted(report.examples, "example") + (f", from {groups_text(report)}" if report.groups else "")


def groups_text(report: Report) -> str:
    """Count the groups in words. A column such as ``album`` or ``customer_id`` gives them their noun."""
    count, names = report.groups or 0, report.grouped_by
    if not names:
        return counted(count, "different row")
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|[^_ ]", names[0])
    nouns = [word.lower() for word in words if word.lower() not in ("id", "key", "name", "title", "no")]
    if len(names) > 1 or not nouns or not all(len(noun) > 2 for noun in nouns) or nouns[-1].endswith("s"):
        return f"{counted(count, 'group')} by {', '.join(map(column_name, names))}"
    plural = re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(ch|sh|x)$", r"\1e", " ".join(nouns)))
    return counted(count, " ".join(nouns) if count == 1 else plural)


def provenance(concept: ConceptData) -> list[tuple[str, str]]:
    """Return lines on how the examples matched, what was corrected, and which columns were left out."""
    report, found = concept.report, []
    for label, matching in ("Examples", report.matching), ("Negatives", report.negative_matching):
        if matching and matching.given:
            found += matching_lines(label, matching)
    if answers := concept.origin.answers:
        found.append(("Answers", f"{len(answers.yes.values):,} yes and {len(answers.no.values):,} no"))
    if changes := corrections_text(concept.origin):
        found.append(("Corrections", changes))
    if concept.origin.edited:
        found.append(("Edited", "by hand, so the figures of learning no longer apply"))
    found += _time_lines(concept.origin)
    return [*found, *_link_lines(concept), *_by_reason("Left out", report.left_out), *_unread_lines(report)]


def _time_lines(origin: Origin) -> list[tuple[str, str]]:
    """Say when dated examples were seen, and what could not be seen as it stood then."""
    options, days = origin.options, sorted(str(row[-1])[:10] for row in origin.events.values)
    if not (options and options.as_of and days):
        return []
    before = f"{counted(options.lead, 'day')} before" if options.lead else "just before"
    span = f"their {column_name(options.as_of)}, from {days[0]} to {days[-1]}"
    lines = [
        ("As of", f"the examples are seen {before} {days[0] if days[0] == days[-1] else span}"),
        ("", f"the columns of {printable(origin.table or 'the data')} itself are seen as they are today, "
             "and so is a table with no time index"),
    ]  # fmt: skip
    indexes = listed([index.text for index in origin.time_indexes], _MAX_LINKS)
    return [*lines, ("Time index", indexes or "none")]


def corrections_text(origin: Origin) -> str:
    corrections = origin.corrections
    changes = [
        f"{counted(len(rows.values), 'row')} {what}"
        for what, rows in (("added", corrections.added), ("removed", corrections.removed))
        if rows.values
    ]
    if corrections.bans.clauses:
        changes.append(f"a ban on {listed([ban.expression.wording for ban in corrections.bans.features])}")
    for what, rule in ("allowed", origin.steering.allow), ("ignored", origin.steering.ignore):
        if values := [
            literal(condition.constants[0]) for condition in rule.conditions() if condition.constants
        ]:
            changes.append(f"{listed(values, _MAX_NAMES)} {what}")
    return ", ".join(changes)


def paraphrase_lines(report: Report) -> list[str]:
    """Say in words what each closeness in meaning selects, and how well."""
    return [
        f"In words, roughly: {on_one_line(one.rule)}. That finds {percent(one.recall)} of the rows whose "
        f"{column_name(one.column)} is close, and {percent(one.precision)} of what it finds is close."
        for one in report.in_words
    ]


def _by_reason(label: str, names: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    by_reason = defaultdict(list)
    spelled = {
        IN_PREDICATE: f"named in {option('positives_where')}",
        VECTORS: f"vectors, which {option('meaning')} would use",
    }
    for name, reason in names:
        by_reason[spelled.get(reason, reason)].append(column_name(name))
    texts = (f"{listed(same, _MAX_NAMES)}: {printable(reason)}" for reason, same in by_reason.items())
    return [("" if number else label, text) for number, text in enumerate(texts)]


def _link_lines(concept: ConceptData) -> list[tuple[str, str]]:
    """List the links that learning followed, with those to the rule's own tables first."""
    read = concept.rule.linked
    links = sorted(concept.report.links, key=lambda link: -((link.child in read) + (link.parent in read)))
    texts = [
        printable(link.text) + (" (guessed)" if link.basis == "guessed" else "")
        for link in links[:_MAX_LINKS]
    ]
    if rest := links[_MAX_LINKS:]:
        guessed = sum(link.basis == "guessed" for link in rest)
        whole = option("json") if current_reader() == "shell" else "report.links"
        texts.append(f"and {len(rest):,} more, of which {guessed:,} guessed; {whole} lists them all")
    lines = [("" if number else "Links", text) for number, text in enumerate(texts)]
    return lines + _by_reason("Skipped", concept.report.skipped)


def _unread_lines(report: Report) -> list[tuple[str, str]]:
    names = listed([printable(name) for name in report.unread], _MAX_NAMES)
    step = f"{option('related', True)} learns from them too"
    return [("Not read", f"linked tables ({names}); {step}")] if names else []


def matching_lines(label: str, matching: Matching) -> list[tuple[str, str]]:
    on = f", on {listed(list(map(column_name, matching.on)), _MAX_NAMES)}" if matching.on else ""
    heading = f" (the list's {column_name(matching.heading)})" if matching.heading else ""
    found = [(label, f"{matching.matched:,} of {matching.given:,} matched{on}{heading}")]
    return found + [("", f"{what}: {listed(entries)}") for what, entries in matching.faults()]


def notebook_html(concept: ConceptData) -> str:
    """Return an HTML fragment that takes its colours from the notebook around it."""
    rows = [
        *(("Driver", "; ".join(line)) for line in driver_lines(concept.report)),
        *(("Meaning", line) for line in paraphrase_lines(concept.report)),
        *figures(concept),
        *provenance(concept),
        *(("Warning", printable(w)) for w in concept.report.warnings),
    ]
    words = describe(concept.rule)
    left = "text-align:left;vertical-align:top;padding:2px 16px 2px 0"
    body = "".join(
        f'<tr style="background:none"><th style="{left}">{escape(label)}</th>'
        f'<td style="{left}">{escape(text)}</td></tr>'
        for label, text in rows
    )
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="border-left:3px solid #3a8f85;padding-left:14px">'
        f'<pre style="white-space:pre-wrap;font-size:1.05em;margin:6px 0">{escape(words)}</pre>'
        f'<p style="opacity:.7;margin:6px 0">{escape(" ".join(legend(concept.rule)))}</p>'
        f'<table style="margin:0">{body}</table></div>'
    )


def _interval(report: Report) -> str:
    if report.recall_interval is None:
        return ""
    low, high = map(percent, report.recall_interval)
    return f" (90% interval: {low} to {high})"
