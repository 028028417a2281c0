"""The report's one HTML file."""

import base64
import hashlib
from typing import TYPE_CHECKING

from voiceswitch.core.finding import Finding, Provenance
from voiceswitch.report.browser import pack_responses
from voiceswitch.report.layout import lay_out
from voiceswitch.report.markup import templates

if TYPE_CHECKING:
    from pandas import DataFrame


def page_html(about: Provenance, findings: dict[str, Finding], images: dict[str, bytes], responses: "DataFrame") -> str:
    """`images` holds each figure's PNG by its name."""
    examples = [example for finding in findings.values() for shown in finding.galleries for example in shown.examples]
    traces = {example.key: example.trace for example in examples if example.key and example.trace}
    script = templates.get_template("browser.js").render()
    return templates.get_template("page.html").render(
        about=about,
        leading={name: finding for name, finding in findings.items() if finding.leads},
        following={name: finding for name, finding in findings.items() if not finding.leads},
        claims=[claim for finding in findings.values() for claim in finding.claims],
        warnings=list(dict.fromkeys(warning for finding in findings.values() for warning in finding.warnings)),
        images={name: _base64(png) for name, png in images.items()},
        lay_out=lay_out,
        response_keys=set() if responses.empty else set(responses["key"]),
        packed_responses="" if responses.empty else _base64(pack_responses(responses, traces)),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
    )


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
