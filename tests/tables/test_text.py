import gzip

import pytest

from voiceswitch.core.errors import VoiceswitchError, VoiceswitchWarning
from voiceswitch.tables import text
from voiceswitch.tables.text import read_text
from voiceswitch.tables.yaml_text import read_yaml


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "a.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends_give_the_same_text(saved, encoding, line_end):
    assert read_text(saved(f"Café{line_end}it’s me{line_end}".encode(encoding))) == "Café\nit’s me\n"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize(
    "content",
    [
        "",
        "no",
        "é",
        "ÉCOLE ÉTÉ",
        "prompts:\n  - €5 or £4\n",
        "你是谁？",
        "😀😀 👩‍👩‍👧‍👦",
        "a\u200bb\u200bc\n",
        "\x1b[1mbold\x1b[0m é\n",
        "# ==========\n",
        "<meta charset=windows-1252> é",
        "response\nstray \x00 é",
    ],
)
def test_unicode_is_read_as_it_is_however_short_or_untidy(saved, encoding, content):
    assert read_text(saved(content.encode(encoding))) == content


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("content", ["no", "Café\nit’s me\n", "Привет", "你是谁\n"])
def test_wide_unicode_needs_its_mark_unless_it_is_western_utf16(saved, encoding, content):
    assert read_text(saved(f"\ufeff{content}".encode(encoding))) == content
    if "16" in encoding and content[0].isascii():
        assert read_text(saved(content.encode(encoding))) == content
        return
    with pytest.raises(VoiceswitchError, match=r"with a byte-order mark\. Save it as UTF-8"):
        read_text(saved(content.encode(encoding)))


@pytest.mark.parametrize("content", ["é\n", "€5 or £4\n", "a\xa0b\n", "ÉCOLE ÉTÉ"])
def test_short_windows_text(saved, content):
    with pytest.warns(VoiceswitchWarning, match="Windows-1252.* in line 1"):
        assert read_text(saved(content.encode("cp1252"))) == content


@pytest.mark.filterwarnings("ignore:.*Windows-1252")
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_accent_deep_in_a_large_file(saved, encoding):
    padding = ("plain words " * 100 + "\n") * 5000
    assert "\nCafé\n" in read_text(saved(f"{padding}Café\n{padding}".encode(encoding)))


def test_windows_text_is_read_with_a_warning_even_if_the_first_accent_comes_late(saved):
    with pytest.warns(VoiceswitchWarning, match="Windows-1252"):
        assert read_text(saved(b"plain\n" * 5000 + "Café – “no”".encode("cp1252"))).endswith("\nCafé – “no”")


@pytest.mark.parametrize(
    ("content", "shown"), [("a\nПривет".encode("cp1251"), "Ïðèâåò"), ("a\né\n".encode() + "é".encode("cp1252"), "Ã©")]
)
def test_other_and_mixed_encodings_show_how_they_come_out(saved, content, shown):
    with pytest.warns(VoiceswitchWarning, match=f"gives '{shown}' in line 2. .* save it as UTF-8"):
        read_text(saved(content))


@pytest.mark.parametrize(
    "content",
    ["あなたは誰ですか？".encode("shift_jis"), "Café".encode("utf-16")[:-1], gzip.compress(b"response\nHi", mtime=0)],
)
def test_bytes_that_fit_no_encoding_are_refused(saved, content):
    with pytest.raises(VoiceswitchError, match=r"is not text .* Save it as UTF-8"):
        read_text(saved(content))


def test_files_that_cannot_be_read(saved, tmp_path, monkeypatch):
    with pytest.raises(VoiceswitchError, match="There is no file"):
        read_text(tmp_path / "absent")
    with pytest.raises(VoiceswitchError, match="not an ordinary file"):
        read_text(tmp_path)
    with pytest.raises(VoiceswitchError, match="is not text"):
        read_text(saved(b"PK\x03\x04..."))
    with pytest.raises(VoiceswitchError, match="the limit"):
        read_text(saved("x" * 11), limit=10)
    monkeypatch.setattr(text, "MAX_LINE", 10)
    with pytest.raises(VoiceswitchError, match="line 2: over the limit"):
        read_text(saved("short\n" + "x" * 11))


def test_yaml_scalars_stay_text(saved):
    document = read_yaml(saved("a: [no, 007, 1e3, 2024-01-02, 'null', !!str null]\nb: null\nc:\non: ~\n---\n"))
    assert document == {"a": ["no", "007", "1e3", "2024-01-02", "null", "null"], "b": None, "c": None, "on": None}


def test_yaml_aliases_and_merges(saved):
    assert read_yaml(saved("a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}\nc: *a")) == {
        "a": {"x": "1", "y": "2"},
        "b": {"x": "1", "y": "3"},
        "c": {"x": "1", "y": "2"},
    }


def aliases(levels, width):
    return "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * width}]\n" for n in range(levels))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: 'a' is given twice"),
        ("a:\n\t- b", "line 2: not valid YAML"),
        ("a: 1\n---\nb: 2", "line 2: a second document"),
        ("a: !!python/name:os.getcwd ''", "line 1: the tag"),
        ("a: &a [*a]", "refers to nothing"),
        ("a: {{name}}", "a key must be plain text"),
        ("a: \x07", "not valid YAML"),
        pytest.param("[" * 60 + "]" * 60, "nested more than 50", id="deep"),
        pytest.param(aliases(60, 1), "nested more than 50", id="deep through aliases"),
        pytest.param(aliases(12, 10), "line 7: more than 1,000,000 values", id="wide through aliases"),
    ],
)
def test_bad_yaml_names_the_line_and_the_cause(saved, content, message):
    with pytest.raises(VoiceswitchError, match=message):
        read_yaml(saved(content))
