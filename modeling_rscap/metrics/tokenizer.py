"""Captions to tokens, as pycocoevalcap makes them: Penn Treebank style, lower case, punctuation dropped."""

import re

lazy from .token_rules import token_rules

# A rule sees this far ahead, which keeps the time linear in a text with no spaces.
LOOKAHEAD = 256

# Brackets are absent: pycocoevalcap lists them in upper case, after lower-casing, so it keeps them as "-lrb-".
_DROPPED = frozenset(["", "''", "'", "``", "`", "?", "!"])
_TWO_WORDS_IN_ONE = frozenset(["cannot", "gonna", "wanna", "gotta", "lemme", "gimme"])
# Two shortcuts past the rules, which most captions never need.
_PLAIN_CAPTION = re.compile(r"[A-Za-z ,]*(?: \. *)?")
_PLAIN_WORD = re.compile(r"((?:[A-Za-z]+(?:-[A-Za-z]+)*)?),?[ \n]+(?:\. *\n\n)?")
_LINE_BREAK = re.compile(r"[\n\r\v\f\x85\u2028\u2029]")


def tokenize(text: str) -> list[str]:
    """A token never holds a plain space, but a few hold a no-break one, such as the fraction in "1 1/2 lanes"."""
    if _PLAIN_CAPTION.fullmatch(text):
        words = text.lower().replace(",", " ").rstrip(" .").split()
        if _TWO_WORDS_IN_ONE.isdisjoint(words):
            return words
    text = _LINE_BREAK.sub(" ", text) + "\n\n"
    tokens = []
    position = 0
    while position < len(text):
        plain = _PLAIN_WORD.match(text, position, position + LOOKAHEAD)
        if plain and plain[1].lower() not in _TWO_WORDS_IN_ONE:
            token, position = plain[1], plain.end()
        else:
            token, position = _longest_token(text, position)
        if token not in _DROPPED:
            tokens.append(token.lower())
    return tokens


def _longest_token(text: str, start: int) -> tuple[str, int]:
    # A character that no rule takes, such as a full stop or an emoji, is dropped.
    token, end, reach = "", start + 1, start
    for pattern, spelling in token_rules():
        match = pattern.match(text, start, start + LOOKAHEAD)
        if match and match.end() > reach:
            group = match.lastindex or 0
            token, end, reach = spelling(match[group]), match.end(group), match.end()
    return token, end
