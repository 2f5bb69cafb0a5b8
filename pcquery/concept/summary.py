"""What learning measured, in words. The terminal, the notebook and the report all say the same."""

from collections import defaultdict
from html import escape

from pcquery.concept.records import ConceptData, Matching, Report
from pcquery.logic.entropy import aggregated_entropy
from pcquery.logic.text import column_name, counted, listed, percent, printable
from pcquery.logic.wording import describe, legend

_MAX_NAMES = 8


def figures(concept: ConceptData) -> list[tuple[str, str]]:
    """Each figure that is known, with its label."""
    report = concept.report
    found = []
    if report.rows:
        found.append(
            ("Selects", f"{report.selected:,} of {counted(report.rows, 'row')} ({percent(report.share)})")
        )
    if report.examples:
        found.append(("Covers", f"{report.covered:,} of {counted(report.examples, 'example')}"))
    if report.recall is not None:
        found.append(("Held-out recall", percent(report.recall) + _interval(report)))
    if report.lift is not None:
        found.append(("Lift", f"{report.lift:,.1f} times as likely to select an example as a random row"))
    if report.fidelity is not None:
        found.append(("Fidelity", f"{report.fidelity:.2f} (F1 against the circuit's likeliest rows)"))
    length = f"{counted(concept.rule.size, 'condition')} in {counted(len(concept.rule.clauses), 'clause')}"
    return [*found, ("Entropy", f"{aggregated_entropy(concept.rule):,.2f} bits ({length})")]


def provenance(concept: ConceptData) -> list[tuple[str, str]]:
    """How the examples matched, what was corrected, and which columns were left out."""
    report, corrections = concept.report, concept.origin.corrections
    found = []
    for label, matching in ("Examples", report.matching), ("Negatives", report.negative_matching):
        if matching and matching.given:
            found += matching_lines(label, matching)
    changes = [
        f"{counted(len(rows.values), 'row')} {what}"
        for what, rows in (("added", corrections.added), ("removed", corrections.removed))
        if rows.values
    ]
    if corrections.bans.clauses:
        changes.append(f"a ban on {listed([each.expression.wording for each in corrections.bans.features])}")
    if changes:
        found.append(("Corrections", ", ".join(changes)))
    by_reason = defaultdict(list)
    for name, reason in report.left_out:
        by_reason[reason].append(column_name(name))
    for number, (reason, names) in enumerate(by_reason.items()):
        found.append(("" if number else "Left out", f"{listed(names, _MAX_NAMES)}: {printable(reason)}"))
    return found


def matching_lines(label: str, matching: Matching) -> list[tuple[str, str]]:
    found = [(label, f"{matching.matched:,} of {matching.given:,} matched")]
    for what, entries in ("not found", matching.missed), ("ambiguous", matching.ambiguous):
        if entries:
            found.append(("", f"{what}: {listed([repr(entry) for entry in entries])}"))
    return found


def notebook_html(concept: ConceptData) -> str:
    """A fragment that takes its colours from the notebook around it."""
    rows = [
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
