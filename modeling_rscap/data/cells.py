"""The names and captions in one cell of a table, whatever the table's format."""

import ast
import json
import re
import unicodedata

from ..errors import InputError
from .columns import CAPTION_NAMES, first_named
from .limits import MAX_CAPTION_CHARACTERS, MAX_NAME_CHARACTERS, require_within

# Control codes other than white space, and halves of a surrogate pair.
_NOT_TEXT = re.compile("[\x00-\x08\x0e-\x1b\x7f\ud800-\udfff]")
# What R, pandas, databases and spreadsheets write in a cell that has no value.
_BLANKS = frozenset({"", "NA", "N/A", "n/a", "#N/A", "nan", "NaN", "NULL", "null"})
_FORMULA_ERRORS = frozenset({"#NAME?", "#REF!", "#VALUE!", "#ERROR!"})
_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
# As JSON, Python or NumPy prints a list of strings. NumPy writes no commas, which Python would read as one string.
_PRINTED_LIST = re.compile(rf"\[\s*+(?:(?:{_QUOTED})(?:\s*+,\s*+|\s++|(?=\])))*+\]", re.DOTALL)
_LIST_START = re.compile(r"""\[\s*["'\]\u2018\u201c]""")


def read_name(value: object, where: str) -> str:
    """A file, split or group name. Blank if the cell is."""
    if value is None or value != value:  # pandas writes NaN for a blank
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | int | float):
        raise InputError(f"{where}: expected a name, found {value!r:.60}")
    return _text(str(value), MAX_NAME_CHARACTERS, "name", where).strip()


def read_captions(value: object, where: str, nested: bool = False) -> list[str]:
    """The captions in a text, a list, a printed list or an object such as {"raw": ...}. A blank one is ""."""
    if isinstance(value, str):
        if not nested and _LIST_START.match(value.lstrip()):
            return read_captions(_parse_list(value.strip(), where), where)
        if value in _FORMULA_ERRORS:
            raise InputError(f"{where}: {value} is a spreadsheet's error in place of a caption. Type it again as text.")
        return ["" if value.strip() in _BLANKS else _text(value, MAX_CAPTION_CHARACTERS, "caption", where)]
    if value is None or value != value:
        return [""]
    if isinstance(value, list) and not nested:
        return [caption for item in value for caption in read_captions(item, where, nested=True)]
    if isinstance(value, dict):
        if isinstance(value.get("raw"), str):
            return read_captions(value["raw"], where, nested=True)
        if (key := first_named(value, CAPTION_NAMES)) and not isinstance(value[key], dict):
            return read_captions(value[key], where, nested)
        tokens = value.get("tokens")
        if isinstance(tokens, list) and all(isinstance(token, str) for token in tokens):
            return read_captions(" ".join(tokens), where, nested=True)
    raise InputError(f"{where}: a caption must be text, not {value!r:.60}")


def _parse_list(text: str, where: str) -> list[str]:
    try:
        if _PRINTED_LIST.fullmatch(text):
            items = re.findall(_QUOTED, text, re.DOTALL)
            return [json.loads(item, strict=False) if item[0] == '"' else ast.literal_eval(item) for item in items]
    except ValueError, SyntaxError:
        pass
    raise InputError(f'{where}: cannot read the list of captions {text!r:.60}. Write it as ["one", "another"].')


def _text(text: str, limit: int, kind: str, where: str) -> str:
    if len(text) > limit:
        require_within(len(text), limit, "characters", f"{where}: a {kind}", "Shorten it, or look for a stray quote.")
    if found := _NOT_TEXT.search(text):
        raise InputError(f"{where}: the {kind} {text!r:.60} holds the control code {found[0]!r}. Remove it.")
    return unicodedata.normalize("NFC", text)
