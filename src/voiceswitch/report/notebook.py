"""Fragments for `_repr_html_`. They hold their own styles, run no script and take the notebook's colours."""

from voiceswitch.core.finding import Finding
from voiceswitch.report.markup import TokenScores, templates


def finding_html(finding: Finding) -> str:
    """Show a finding's summary, warnings, claims and tables."""
    return templates.get_template("notebook_finding.html").render(finding=finding)


def trace_html(text: str, trace: TokenScores) -> str:
    """Show `text` with each token (start, end, score) tinted: clear at 0, full at 1."""
    return templates.get_template("notebook_trace.html").render(text=text, trace=trace)
