import subprocess
import sys

from voiceswitch.core.finding import Claim, Finding, Number, Table
from voiceswitch.report.notebook import finding_html, trace_html


def test_a_finding_shows_its_summary_claims_and_tables_as_text():
    html = finding_html(
        Finding(
            title="The switch",
            summary=["<b>Bold</b> is text."],
            claims=[Claim(name="up", text="It rises", scope="small", paper="+.17", verdict="contradicted")],
            tables=[Table(name="t", title="Rates", columns=["rate"], rows=[[Number(value=0.5, low=0.4, high=0.6)]])],
        )
    )
    assert "<p>&lt;b&gt;Bold&lt;/b&gt; is text.</p>" in html
    assert "</b> contradicted</span>" in html
    assert '0.50 <span class="interval">[0.40, 0.60]</span>' in html
    assert "<style>" in html


def test_a_trace_keeps_every_character_once():
    # Two byte tokens share the emoji, one score is missing, and the last token runs past the end.
    html = trace_html("🙂 <i> x", [(0, 1, 0.2), (0, 1, 0.5), (1, 5, float("nan")), (5, 9, 1.234)])
    assert (
        '><span class="token" style="--score:0.50" title="0.50">🙂</span> &lt;i&gt;'
        '<span class="token" style="--score:1.23" title="1.23"> x</span></div>'
    ) in html


def test_showing_a_finding_imports_nothing_heavy():
    code = "import sys, voiceswitch.report.notebook; print({'torch', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
