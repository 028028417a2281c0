from voiceswitch.core.finding import Number, Table
from voiceswitch.report.tables import table_csv, table_tex


def test_csv_splits_estimates_and_keeps_text_as_text():
    rows = [["=1+1", Number(value=-0.125, low=-0.25, high=0.0), -3], ["a, b", None, 0.5], [" @x", "rare", None]]
    table = Table(name="t", title="T", columns=["arm", "+2", "n"], rows=rows)
    assert table_csv(table).splitlines() == [
        "arm,'+2,'+2 low,'+2 high,n",
        "'=1+1,-0.125,-0.25,0.0,-3",
        '"a, b",,,,0.5',
        "' @x,rare,,,",
    ]


def test_csv_guards_text_as_an_export_does_and_leaves_numbers_alone():
    rows = [[cell] for cell in (-6, -0.5, 6, "-6", "-6+A1", "+6+A1", "\tx")]
    lines = table_csv(Table(name="t", title="T", columns=["Strength"], rows=rows)).splitlines()
    assert lines[1:] == ["-6", "-0.5", "6", "-6", "'-6+A1", "'+6+A1", "'\tx"]


def test_tex_is_escaped():
    rows = [["[a_b] $1 & \\x{}\n<~^#", Number(value=-0.1, low=-0.2, high=0.0)], ["α", None]]
    lines = table_tex(Table(name="t", title="Rates", columns=["arm", "95%"], rows=rows, note="5% off.")).splitlines()
    assert lines[3:10] == [
        r"\caption{Rates. 5\% off.}",
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"arm & 95\% \\",
        r"\midrule",
        r"{[}a\_b{]} \$1 \& \textbackslash{}x\{\} \textless{}\textasciitilde{}\textasciicircum{}\#"
        r" & $-$0.10 [$-$0.20, 0.00] \\",
        r"$\alpha$ & -- \\",
    ]
