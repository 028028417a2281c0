"""The report's one HTML file."""

import base64
import hashlib
from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING

from voiceswitch.core.finding import Claim, Finding, Provenance
from voiceswitch.report.browser import filters_of, pack_responses
from voiceswitch.report.layout import lay_out
from voiceswitch.report.markup import TokenScores, templates

if TYPE_CHECKING:
    from pandas import DataFrame


def page_html(
    provenance: Provenance, findings: dict[str, Finding], images: dict[str, bytes], responses: "DataFrame"
) -> str:
    """Render the page. `images` holds each figure's PNG by its name."""
    claims: list[Claim] = []
    warnings: list[str] = []
    for finding in findings.values():
        claims += finding.claims
        warnings += finding.warnings

    response_keys, packed_responses = set(), ""
    if not responses.empty:
        response_keys = set(responses["key"])
        packed_responses = _base64(pack_responses(responses, _traces(findings.values())))

    script = templates.get_template("browser.js").render()
    return templates.get_template("page.html").render(
        provenance=provenance,
        leading={name: finding for name, finding in findings.items() if finding.leads},
        following={name: finding for name, finding in findings.items() if not finding.leads},
        claims=claims,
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


def _traces(findings: Iterable[Finding]) -> dict[str, TokenScores]:
    """Collect the token scores of the galleries' examples by response, so that the browser can show them too."""
    galleries = chain.from_iterable(finding.galleries for finding in findings)
    examples = chain.from_iterable(gallery.examples for gallery in galleries)
    return {example.key: example.trace for example in examples if example.key and example.trace}


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
