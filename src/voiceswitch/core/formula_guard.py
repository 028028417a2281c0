"""Keeping a spreadsheet from running the text in a CSV file as a formula."""

import re

# A spreadsheet may trim spaces, but before a dash they begin a list, as many responses do. Apostrophes in front count
# too, so that taking one off restores any text.
_FORMULA = re.compile(r"'*(\s*[=@]|[+\-\t\r])")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?")


def guard_formula(text: str) -> str:
    """Put an apostrophe in front of text that a spreadsheet would run. A negative number is left as it is."""
    if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text):
        return f"'{text}"
    return text


def unguard_formula(text: str) -> str:
    """Take off the apostrophe that `guard_formula` put on."""
    if text.startswith("'") and _FORMULA.match(text):
        return text[1:]
    return text
