"""The report's one HTML file."""

import base64
import hashlib
from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING

from voiceswitch.core.finding import Finding, Provenance
from voiceswitch.report.browser import filters_of, pack_responses
from voiceswitch.report.cells import linked_cells
from voiceswitch.report.layout import lay_out
from voiceswitch.report.markup import TokenScores, templates
from voiceswitch.report.terms import terms_used

if TYPE_CHECKING:
    from pandas import DataFrame


def page_html(
    provenance: Provenance, findings: dict[str, Finding], images: dict[str, bytes], responses: "DataFrame"
) -> str:
    """Render the page. `images` holds each figure's PNG by its name."""
    claims = [claim for finding in findings.values() for claim in finding.claims]
    caveats = {caveat for claim in claims for caveat in claim.caveats}
    warnings = [warning for finding in findings.values() for warning in finding.warnings if warning not in caveats]
    cells = linked_cells((table for finding in findings.values() for table in finding.tables), responses)
    opening = provenance.opening
    figures = {figure.name: figure for finding in findings.values() for figure in finding.figures}

    response_keys, packed_responses = set(), ""
    if not responses.empty:
        response_keys = set(responses["key"])
        packed_responses = _base64(pack_responses(responses, _traces(findings.values()), cells))

    script = templates.get_template("browser.js").render()
    return templates.get_template("page.html").render(
        provenance=provenance,
        leading={name: finding for name, finding in findings.items() if finding.leads},
        following={name: finding for name, finding in findings.items() if not finding.leads},
        opening=opening,
        main_figure=figures.get(opening.figure) if opening else None,
        terms=terms_used(findings.values()) if opening else {},
        claims=claims,
        evidence=_evidence(findings),
        cells=cells,
        warnings=list(dict.fromkeys(warnings)),
        images={name: _base64(png) for name, png in images.items()},
        lay_out=lay_out,
        filters=filters_of(responses),
        browser_note=responses.attrs.get("note"),
        response_keys=response_keys,
        packed_responses=packed_responses,
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
    )


def _evidence(findings: dict[str, Finding]) -> dict[str, str]:
    """By a claim's name, the id of the figure or table that shows it. Failing that, its finding's first figure's."""
    ids: dict[str, str] = {}
    for name, finding in findings.items():
        shown = {table.name: f"table-{table.name}" for table in finding.tables}
        shown |= {figure.name: f"plot-{figure.name}" for figure in finding.figures}
        first = shown[finding.figures[0].name] if finding.figures else f"finding-{name}"
        ids |= {claim.name: shown.get(claim.shown_in, first) for claim in finding.claims}
    return ids


def _traces(findings: Iterable[Finding]) -> dict[str, TokenScores]:
    """Collect the token scores of the galleries' examples by response, so that the browser can show them too."""
    galleries = chain.from_iterable(finding.galleries for finding in findings)
    examples = chain.from_iterable(gallery.examples for gallery in galleries)
    return {example.key: example.trace for example in examples if example.key and example.trace}


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
