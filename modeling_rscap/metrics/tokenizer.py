"""Captions to lower-case tokens without punctuation."""

import re


def tokenize(text: str) -> list[str]:
    return re.findall(r"<\w+>|\w+(?:-\w+)*|'s\b", text.lower())
