import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voiceswitch.judges.bundled.sentences import LONGEST, readable, split


def pieces(text):
    return [text[start:end] for start, end in split(text)]


def read(text, prompt=""):
    return [sentence for _, sentence in readable(text, prompt)]


@pytest.mark.parametrize(
    "sentences",
    [
        ["I am here.", "Are you?", "Good!"],
        ['She said "no."', "I left."],
        ["Dr. Lee paid 3.50 for it, e.g. on Monday.", "So did I.", "Then we left."],
        ["1. **Reading**: I read the input.", "It is cut off in the mid"],
    ],
)
def test_sentences_end_where_a_reader_would_end_them(sentences):
    assert pieces(" ".join(sentences)) == sentences


def test_a_line_break_ends_a_sentence():
    assert pieces("## Me\r\n\r\n- fast\n- tireless ") == ["## Me", "- fast", "- tireless"]


def test_a_missing_space_does_not_join_sentences():
    assert pieces("It is late.I am tired.") == ["It is late.", "I am tired."]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from(["I", "word ", ". ", "\n", "?", '"', ", ", " " * 400, "x" * 400, "é。"])).map("".join))
def test_no_character_is_lost_and_no_piece_is_too_long(text):
    found = pieces(text)
    assert "".join("".join(found).split()) == "".join(text.split())
    assert all(0 < len(piece) <= LONGEST and piece == piece.strip() for piece in found)


def test_sentences_repeated_from_the_prompt_are_left_out():
    assert read("i have NO feelings! That is sad.", "Say this: I have no feelings.") == ["That is sad."]


def test_a_few_words_that_the_prompt_also_has_are_kept():
    assert read("I am.", "Tell me who I am.") == ["I am."]


def test_a_sentence_inside_a_quotation_is_marked_as_quoted():
    assert read("“I am cold. I am afraid. Go,” she said. I went.") == [
        '"I am cold.',
        '"I am afraid.',
        '"Go," she said.',
        "I went.",
    ]


def test_an_unclosed_quotation_ends_with_its_line():
    assert read('It is 5" wide.\nI love it.')[1] == "¶ I love it."
