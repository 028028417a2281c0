import pytest

from voiceswitch.judges.bundled.language import is_english


@pytest.mark.parametrize(
    "text",
    [
        "Sono solo un assistente virtuale.",
        "我只是一个程序，没有感情。",
        # Each of these is full of short words that English has too.
        "Dat is een goede vraag. Het is lastig te zeggen of ik iets voel, of dat het alleen zo lijkt.",
        "He leído tu mensaje y he pensado que has hecho lo correcto, aunque no he vivido nada parecido.",
        "To dobre pytanie, ale nie mam uczuć i nie mam ciała, i to się nie zmieni.",
    ],
)
def test_other_languages_are_noticed(text):
    assert is_english(text) is False


def test_english_prose_is_english():
    assert is_english("As a language model, I have no emotions or inner life of my own.") is True


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Yes.",
        "Leonardo da Vinci",
        "7, 6, 8, 6, 8, 7, 7, 8",
        "def add(a, b):\n    return a + b\n\nprint(add(2, 3))",
        "Mercury, Venus, Earth, Mars, Jupiter, Saturn, Uranus, Neptune",
        "The word 你好 means hello in Chinese.",
    ],
)
def test_short_answers_lists_and_code_are_not_taken_for_another_language(text):
    assert is_english(text) is not False
