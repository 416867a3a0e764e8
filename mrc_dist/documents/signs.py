"""Plain text for what is shown by its place or its font: exponents, fractions and symbols."""

import re
from string import ascii_letters

UNKNOWN = "\ufffd"
UNKNOWN_SYMBOLS = f"some characters have no name in their font, and read as {UNKNOWN}"


def _by_code(codes: str, symbols: str) -> dict[str, str]:
    return dict(zip(codes, symbols, strict=True))


_SYMBOL = _by_code(ascii_letters, "αβχδεφγηιϕκλμνοπθρστυϖωξψζΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ")
_SYMBOL |= _by_code("\xa3\xa5\xac\xae\xb0\xb1\xb3\xb4\xb7\xb8\xb9\xbb\xd6", "≤∞←→°±≥×•÷≠≈√")
_SYMBOL |= {same: same for same in "!#%&()+,-./0123456789:;<=>?[]_{|}"}
# Wingdings and Wingdings 2 keep their boxes, ticks and bullets at different codes.
_DINGBATS = _by_code("OPQRST\xa3", "✗✓☒☑☒☒☐") | _by_code("loq\xa8\xfb\xfc\xfd\xfe", "●☐☐☐✗✓☒☑")
_DINGBATS |= _by_code("nuv\x9f\xa7\xb7\xd8\xe0\xe8", "■◆❖•▪•➢→→")
_CIRCLED = "".join(map(chr, range(ord("①"), ord("⑳") + 1)))


def symbol(font: str, code: int) -> str:
    """Word keeps a symbol font's characters from U+F000 on, and so do its PDFs."""
    known = _SYMBOL if "symbol" in font.lower() else _DINGBATS
    return known.get(chr(code & 0xFF), UNKNOWN)


def raised(before: str, text: str, after: str) -> str:
    """Or a million would read as 106, and one and a half as 11/2."""
    follows_digit = before[-1:].isdigit()
    if not re.match(r"[-+−–]?\d|[a-z]$" if follows_digit else r"[-+−–]?\d", text):
        return text
    if re.match(r"[/⁄]\d", after):
        return " " * follows_digit + text
    return "^" * bool(before[-1:].strip()) + text + " " * after[:1].isdigit()


def lowered(before: str, text: str, after: str) -> str:
    return "_" * (before[-1:].isdigit() and text[:1].isdigit()) + text + " " * after[:1].isdigit()


def numeral(number: int, style: str) -> str:
    """An item's number in the style of that first one, such as "a", "I", "一" or "①"."""
    if style == "一" and 0 < number < 1000:
        digits = str(number).translate(str.maketrans("0123456789", "零一二三四五六七八九"))
        units = ["百", "十", ""][-len(digits) :]
        text = "".join(one + unit * (one != "零") for one, unit in zip(digits, units, strict=True))
        return re.sub("^一十", "十", text.rstrip("零"))
    if 0 < number <= len(series := {"甲": "甲乙丙丁戊己庚辛壬癸", "①": _CIRCLED}.get(style, "")):
        return series[number - 1]
    if style not in ("a", "A", "i", "I") or not 0 < number < 100:
        return str(number)
    if style in "aA":
        return chr(ord(style) + (number - 1) % 26) * ((number + 25) // 26)
    ones = ["", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"]
    roman = ones[number // 10].translate(str.maketrans("ivx", "xlc")) + ones[number % 10]
    return roman if style == "i" else roman.upper()
