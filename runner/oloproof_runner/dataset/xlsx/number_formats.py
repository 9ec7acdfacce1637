"""Writes a number or a date as its cell shows it in English, which is what a CSV file gets."""

import re
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache

_TOKEN = re.compile(
    r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|(?<=s)\.0+|y+|m+|d+|h+|s+'
    r"|(?:[0#?][0#?,]*(?:\.[0#?]*)?|\.[0#?]+),*(?:e[-+]0+)?|.",
    re.IGNORECASE | re.DOTALL,
)
_DIGITS = re.compile(r"([0#?,]*)(\.[0#?]*)?(?:e([-+])(0+))?", re.IGNORECASE)
_DATE_PART = re.compile(r"y+|m+|d+|h+|s+|am/pm|\[(h+|m+|s+)\]")
_COLOUR = re.compile(r"\[(black|blue|cyan|green|magenta|red|white|yellow|color *\d+)\]")
# Any English locale has an id that ends in 09.
_ENGLISH = re.compile(r"\[\$-(\w*09|en-\w+|f400|x-systime)\]")
_MONTHS = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
]
_DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_MAX_CODE_LENGTH = 255
_CONTEXT = Context(prec=1000, rounding=ROUND_HALF_UP)


@lru_cache(maxsize=1024)
def _sections(code: str) -> list[list[str]]:
    """Return the tokens of the formats for positive numbers, negative ones and zero."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append([])
        elif not _COLOUR.fullmatch(token.lower()):
            sections[-1].append(token)
    return [one for one in sections[:3] if "@" not in one] or [["General"]]


def shown(value: float, code: str, epoch: datetime) -> str | None:
    """Return the cell's text, or None for a format such as a fraction or a condition."""
    # A spreadsheet shows 15 digits, so 0.1 + 0.2 is 0.3.
    number = Decimal(value) if isinstance(value, int) else Decimal(f"{value:.15g}")
    if len(code) > _MAX_CODE_LENGTH or not number.is_finite():
        return None
    sections = _sections(code or "General")
    index = 1 if number < 0 else 2 if number == 0 else 0
    tokens = sections[index if index < len(sections) else 0]
    try:
        if any(_DATE_PART.fullmatch(token.lower()) for token in tokens):
            return _date(value, tokens, epoch)
        text = _number(number.copy_abs(), tokens)
    except (ValueError, ArithmeticError):
        return None
    is_signed = number < 0 and len(sections) == 1 and re.search("[1-9]", text)
    return f"-{text}" if is_signed else text


def _literal(token: str) -> str:
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    if token.startswith("["):
        raise ValueError("a condition")
    if len(token) > 1:
        return {'"': token[1:-1], "\\": token[1], "_": " ", "*": ""}.get(token[0], token)
    return token


def _number(number: Decimal, tokens: list[str]) -> str:
    number = _CONTEXT.scaleb(number, 2 * tokens.count("%"))
    masks = [token for token in tokens if re.match(r"\.?[0#?]", token)]
    if len(masks) > 1:
        return _grouped_digits(number, tokens, masks)
    return "".join(
        _digits(number, token)
        if token in masks
        else _general(number)
        if token.lower() == "general"
        else _literal(token)
        for token in tokens
    )


def _general(number: Decimal) -> str:
    number = number.normalize(_CONTEXT)
    return f"{number:f}" if -10 < number.adjusted() < 20 else f"{number:E}"


def _grouped_digits(number: Decimal, tokens: list[str], masks: list[str]) -> str:
    """Fill a format such as 000-0000 from the right."""
    if set("".join(masks)) != {"0"}:
        raise ValueError("a fraction")
    digits, first = _digits(number, "".join(masks)), tokens.index(masks[0])
    parts = []
    for at, token in reversed(list(enumerate(tokens))):
        if token in masks:
            cut = 0 if at == first else len(digits) - len(token)
            digits, token = digits[:cut], digits[cut:]
            parts.append(token)
        else:
            parts.append(_literal(token))
    return "".join(reversed(parts))


def _digits(number: Decimal, mask: str) -> str:
    found = _DIGITS.fullmatch(mask)
    if found is None:
        raise ValueError("thousands")
    whole, fraction, sign, exponent = found[1], (found[2] or "")[1:], found[3], found[4]
    if whole.endswith(",") or (exponent and len(whole) != 1):
        raise ValueError("thousands or engineering notation")
    suffix = ""
    if exponent:
        power = Context(len(fraction) + 1, ROUND_HALF_UP).plus(number).adjusted() if number else 0
        number = _CONTEXT.scaleb(number, -power)
        suffix = f"E{'-' if power < 0 else sign.strip('-')}{abs(power):0{len(exponent)}}"
    rounded = number.quantize(Decimal(1).scaleb(-len(fraction)), context=_CONTEXT)
    before, _, after = f"{rounded:{',' if ',' in whole else ''}f}".partition(".")
    before = before.lstrip("0").zfill(whole.count("0")).rjust(whole.count("?"))
    after = after.rstrip("0").ljust(fraction.count("0"), "0")
    return f"{before}{'.' if after else ''}{after}{suffix}"


def _date(value: float, tokens: list[str], epoch: datetime) -> str:
    if value < 0:
        raise ValueError("a negative date")
    # A duration or a fraction of a second is rounded, while a clock drops what it does not show.
    fraction = next((len(token) - 1 for token in tokens if token.startswith(".0")), None)
    is_duration = any(token.lower().startswith(("[h", "[m", "[s")) for token in tokens)
    elapsed = timedelta(seconds=round(value * 86_400, fraction or (0 if is_duration else 3)))
    moment, lower = epoch + elapsed, [token.lower() for token in tokens]
    if {"[$-f800]", "[$-x-sysdate]"}.intersection(lower):
        return moment.date().isoformat()
    is_foreign = any(one.startswith("[$-") and not _ENGLISH.fullmatch(one) for one in lower)
    if is_foreign and any(one.startswith(("mmm", "ddd")) for one in lower):
        raise ValueError("names in another language")
    parts = [(at, one.strip("[")[0]) for at, one in enumerate(lower) if _DATE_PART.fullmatch(one)]
    letters = f" {''.join(letter for _, letter in parts)} "
    hour = (moment.hour + 11) % 12 + 1 if "am/pm" in lower else moment.hour
    numbers = {"d": moment.day, "m": moment.month, "h": hour, "s": moment.second}
    texts = [
        f".{moment.microsecond:06}"[: len(token)] if token.startswith(".0") else None
        for token in tokens
    ]
    for order, (at, letter) in enumerate(parts):
        token = lower[at]
        if token == "am/pm":
            texts[at] = "AM" if moment.hour < 12 else "PM"
        elif token.startswith("["):
            unit = timedelta(seconds={"h": 3600, "m": 60, "s": 1}[letter])
            texts[at] = f"{elapsed // unit:0{len(token) - 2}}"
        elif letter == "y":
            texts[at] = str(moment.year)[-2 if len(token) < 3 else 0 :]
        elif len(token) > 2 and letter in "md":
            name = _MONTHS[moment.month - 1] if letter == "m" else _DAYS[moment.weekday()]
            texts[at] = name[: {3: 3, 5: 1}.get(len(token))]
        else:
            # `m` means minutes after hours or before seconds.
            is_minute = letter == "m" and (letters[order] == "h" or letters[order + 2] == "s")
            texts[at] = f"{moment.minute if is_minute else numbers[letter]:0{len(token)}}"
    return "".join(text or _literal(token) for text, token in zip(texts, tokens, strict=True))
