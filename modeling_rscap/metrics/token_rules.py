"""What counts as one token for pycocoevalcap's tokeniser (Stanford CoreNLP 3.4.1), as found by testing against it.

The longest match wins, and the earlier rule on a tie. Where a pattern has a group, the group is the token: what follows
it only has to be there, though it counts towards the length.
"""

from collections.abc import Callable
from functools import cache

import regex

Spelling = Callable[[str], str]

_LETTER = r"[\p{L}--[\U00010000-\U0010ffff]]"
_DIGIT = r"[\d--[\U00010000-\U0010ffff]]"
_ALNUM = rf"[{_LETTER}{_DIGIT}]"
_ACCENTS = r"\xad\u02c2-\u036f[\p{M}&&[\u0370-\u0eff]]"
_ACCENT_ENTITY = r"&[aeiouAEIOU](?i:acute|grave|uml);"
_WORD_START = rf"(?:[{_LETTER}{_ACCENTS}]|{_ACCENT_ENTITY})"
_WORD_PART = rf"(?:[{_ALNUM}{_ACCENTS}]|{_ACCENT_ENTITY})"
_WORD = rf"{_WORD_START}{_WORD_PART}*(?:[.!?]{_WORD_START}{_WORD_PART}*)*"

_SPACE = r"[ \t\n\xa0\u2000-\u200a\u3000]"
_APOSTROPHE = r"(?:['\x92\u2019]|&apos;)"
_ANY_APOSTROPHE = r"(?:['`\x91\x92\u2018\u2019\u201b]|&apos;)"
_CLITIC = rf"{_APOSTROPHE}(?i:[msd]|re|ve|ll)"
_NOT = rf"[nN]{_ANY_APOSTROPHE}[tT]"

_ELIDED = rf"(?:[dDoOlL]{_ANY_APOSTROPHE}{_ALNUM})?{_ALNUM}+"
_COMPOUND = rf"{_ELIDED}(?:[-_\u058a\u2010\u2011]{_ELIDED})*"
_INITIALS = r"[A-Za-z](?:\.[A-Za-z])+"
_DOTTED_COMPOUND = rf"[A-Za-z0-9][A-Za-z0-9.,\xad]*(?:-(?:{_INITIALS}\.|[A-Za-z0-9\xad]+))+"
_JOINED_CAPITALS = r"[A-Z]+(?:(?:&amp;|[+&])[A-Z]+)+"
_SLASH_PART = r"[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}"

_NAME = r"[A-Za-z][A-Za-z0-9_:.-]*"
_TAG = rf"""<(?:[!?][A-Za-z-][^>\n]*|{_NAME}(?: +{_NAME}(?: *= *(?:'[^'\n]*'|"[^"\n]*"))?)* */?|/{_NAME}) *>"""
_URL_TAIL = r"""[^ \t\n"<>|()]+[^ \t\n"<>|.!?(){},-]"""
_EXTENSIONS = (
    "bat|bmp|class|cgi|cpp|c|dll|docx?|exe|gif|gz|html?|h|jar|java|jpe?g|mov|mp3|pdf|php|pl|png|ppt|ps|py|sql|tar|txt|"
    "wav|xml|x|zip"
)

# Abbreviations keep their full stop. Those that can end a sentence also win over a word such as "etc.a".
_CLOSING = (
    r"(?i:al|ala|apr|ariz|assn|aug|bancorp|bhd|bldg|blvd|bros|calif|co|colo|conn|corp|cos|ct|dak|dec|ed\.d|esq|est|etc|"
    r"ext|feb|fla|fri|ga|inc|ind|intl|jan|jr|jul|jun|kans?|ky|ltd|mar|md|mich|minn|mo|mont?|neb|nev|nov|oct|okla|penn|"
    r"ph\.d|plc|rd|rt|sept?|seq|sq|sr|sys|tel|tenn|thu|thurs|tues?|univ|va|vt|wed|wisc?|wyo)|"
    r"(?=[A-Z])(?i:ark|az|del|ill|la|mass|miss|ore|pa|tex|wash)|(?i:p?pt)[ey][sS]?"
)
_TITLES = (
    r"(?i:adj|adm|adv|alex|assoc|asst|attys?|ave|brig|capt|cf|cie|cmdr|col|comdr|cpl|dept|det|drs?|elec|ens|ft|gen|"
    r"govs?|hon|insp|invt|jos|lieut|lt|maj|messrs|mlle|mme|mrs?|ms|msgr|mt|natl|pfc|ph|pres|profs?|pvt|reps?|rev|sens?|"
    r"sfc|sgt|spc|ste?|supts?|treas|vs|wm)|[mM][ft][gG]"
)
_BEFORE_NUMBER = "(?i:art|ca|figs?|nos?|op|pp|prop)"
_SENTENCE_START = (
    r"(?=[A-Z])(?i:a|about|according|additionally|after|an|as|at|but|earlier|he|her|here|however|if|in|it|last|many|"
    r"more|mr\.|ms\.|now|once|one|other|our|she|since|so|some|such|that|the|their|then|there|these|they|this|we|what|"
    r"when|while|yet|you)"
)
_SYMBOLS = (
    r"[%&+=<>^|~/\\\xa1\xa5-\xa9\xac\xae-\xb4\xb6-\xb9\xbf\xd7\xf7\u060c\u061b\u061f\u0964\u0965\u0e3f\u2016\u2017"
    r"\u201a\u201e-\u2023\u2030-\u2038\u203b\u203e-\u2042\u2044\u207a-\u207e\u208a-\u208e\u20a4\u2100-\u214f"
    r"\u2155-\u215e\u2190-\u2bff\u3001\u3002\u3012\u30fb\uff01-\uff65\uffe0\uffe1\uffe5\uffe6]"
)


def _respell(spellings: dict[str, str]) -> Spelling:
    """Replaces each of a key's characters."""
    table = str.maketrans({character: new for old, new in spellings.items() for character in old})
    return lambda token: token.translate(table)


_plain_word = _respell({"\xad": ""})
_one_piece = _respell({" ": "\xa0", "(": "-lrb-", ")": "-rrb-"})
_quote_marks = _respell(
    {"\x91\u2018\u201b\u2039": "`", "\x92\u2019\u203a": "'", "\x93\u201c«": "``", '"\x94\u201d»': "''"}
)
_signs = _respell(
    {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-", "¢": "cents", "£": "#"}
    | {"\x80¤₠€": "$", "¼": "1/4", "½": "1/2", "¾": "3/4", "⅓": "1/3", "⅔": "2/3"}
)


def _quotes(token: str) -> str:
    return _quote_marks(token.replace("&apos;", "'").replace("&quot;", '"'))


def _ampersand(token: str) -> str:
    return token.replace("&amp;", "&")


def _dropped(token: str) -> str:
    return ""


_RULES: list[tuple[str, Spelling]] = [
    (r"(?i:[cf]#|c\+\+)", str),
    (r"(?i)(can(?=not)|gon(?=na)|wan(?=na)|got(?=ta)|lem(?=me)|gim(?=me))(?:not|..)", str),
    (r"(?i)('t)(?:is|was)", str),
    (_TAG, _respell({" ": "\xa0"})),
    (r"(?i)&(?:md|mdash|ndash|nbsp);", _dropped),
    (r"(?i)&amp;", lambda _: "&"),
    (r"(?i)&lt;", lambda _: "<"),
    (r"(?i)&gt;", lambda _: ">"),
    (r"&#[0-9]+;", str),
    # Words, contractions and names with an apostrophe.
    (rf"({_WORD}){_CLITIC}", _plain_word),
    (rf"([A-Za-z\xad]*[A-MO-Za-mo-z]\xad*){_NOT}", _plain_word),
    (_WORD, _plain_word),
    (rf"(?i){_APOSTROPHE}(?:n{_APOSTROPHE}?|em|[2-9]0s|till?|cause)|(?:dunkin|somethin|ol|[ldj]){_APOSTROPHE}", str),
    (rf"(?i)cont'd\.?|nor'easter|c'mon|e'er|s'mores|ev'ry|li'l|nat'l|o{_ANY_APOSTROPHE}o", str),
    (rf"[A-HJ-XZn]{_ANY_APOSTROPHE}{_LETTER}{{2,}}", str),
    (rf"{_LETTER}+[aeiouyAEIOUY]{_ANY_APOSTROPHE}[aeiouA-Z]{_LETTER}*", str),
    (rf"([yY]{_APOSTROPHE}){_LETTER}", str),
    # Addresses.
    (rf"(?i:https?)://{_URL_TAIL}", str),
    (rf"""(?i:www)\.(?:[^ \t\n"<>|.!?(){{}},]+\.)+[a-zA-Z]{{2,4}}(?:/{_URL_TAIL})?""", str),
    (rf"""(?:[^ \t\n"`'|!(){{}}$,-_]+\.)+(?i:com|net|org|edu)(?:/{_URL_TAIL})?""", str),
    (r"""(?:<|&lt;)?[a-zA-Z0-9][^ \t\n"<>|(){}\xa0]*@(?:[^ \t\n"<>|(){}.\xa0]+\.)*[^ \t\n"<>|(){}.\xa0]+>?""", str),
    (rf"@[a-zA-Z_][a-zA-Z_0-9]*|#{_WORD_START}+", str),
    (rf"({_CLITIC}|{_NOT})[^A-Za-z]", _quotes),
    # Numbers.
    (rf"{_DIGIT}{{1,2}}[-/]{_DIGIT}{{1,2}}[-/]{_DIGIT}{{2,4}}", str),
    (rf"[-+]?(?:{_DIGIT}*(?:[.:,\xad]{_DIGIT}+)+|{_DIGIT}+)", _plain_word),
    (r"[\u207a\u207b\u208a\u208b]?(?:[\u2070¹²³\u2074-\u2079]+|[\u2080-\u2089]+)", str),
    (rf"(?:{_DIGIT}{{1,4}}[- \xa0])?{_DIGIT}{{1,4}}(?:\\?/|\u2044){_DIGIT}{{1,4}}", _one_piece),
    (r"(?i)-(?:[lr][rcs]b)-|pro-|anti-|s&p-500", str),
    (rf"({_APOSTROPHE}[0-9][0-9]){_SPACE}", str),
    (rf"{_SLASH_PART}(?:\\?/{_SLASH_PART}){{1,2}}", str),
    (r"[A-Z]*\$", str),
    # Full stops that stay with their word.
    (rf"(?s)((?:{_CLOSING})\.)..", str),
    (rf"([A-Za-z])\.{_SPACE}+(?:{_SENTENCE_START}|{_TAG}){_SPACE}", str),
    (rf"(?:{_INITIALS}|{_TITLES}|[A-Za-z])\.", str),
    (rf"({_BEFORE_NUMBER}\.){_SPACE}?{_DIGIT}", str),
    (rf"({_WORD_PART}+(?:\.{_WORD_PART}+)*\.(?i:{_EXTENSIONS}))(?:{_SPACE}|[.?!,])", str),
    *((rf"({word}\.)[,;:\u3001]", _plain_word) for word in (_WORD, _COMPOUND, _DOTTED_COMPOUND)),
    (rf"({_JOINED_CAPITALS}\.)[,;:\u3001]", _ampersand),
    # Telephone numbers, which any three groups of digits can be taken for.
    (r"(?:\([0-9]{2,3}\)[ \xa0]?|\+{0,2}(?:[0-9]{2,4}[- \xa0]){1,2})[0-9]{3,4}[- \xa0]?[0-9]{3,5}", _one_piece),
    (r"(?:\+{0,2}[0-9]{2,4}\.)?[0-9]{2,4}\.[0-9]{3,4}\.[0-9]{3,5}", str),
    # Compounds.
    (_DOTTED_COMPOUND, _plain_word),
    (_COMPOUND, str),
    (_JOINED_CAPITALS, _ampersand),
    # Marks.
    (r"(')[A-Za-z][^ \t\n\xa0]", _dropped),
    (_CLITIC, _quotes),
    (_NOT, _quotes),
    (r"""''?|"|&apos;|&quot;|[`\x91-\x94\u2018-\u201f\u2039\u203a«»]{1,2}""", _quotes),
    (r"([<>]?[:;=][-o*']?[()DPdpO\\{@|\[\]])[^A-Za-z0-9]", _one_piece),
    (r"[-^x=~<>']_[-^x=~<>']|\([-^x=~<>'][_.]?[-^x=~<>']\)|\([\^x=~<>']-[\^x=~<>'`]\)", _one_piece),
    (r"-{5,}|[?!]+|\*+|(?:\\\*){1,3}|@+|#+|_+|<<|>>", str),
    (r"-{1,4}|\.{3,5}|(?:\.[ \xa0]){2,4}\.", _dropped),
    (r"[()\[\]{}¢£\x80¤₠€¼½¾⅓⅔]", _signs),
    (_SYMBOLS, str),
]


@cache
def token_rules() -> list[tuple[regex.Pattern[str], Spelling]]:
    return [(regex.compile(pattern, regex.VERSION1), spelling) for pattern, spelling in _RULES]
