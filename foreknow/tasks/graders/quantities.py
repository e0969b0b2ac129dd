"""Numbers as people write them: with separators, powers of ten, fractions and units."""

import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
SCALES |= {"hundred": 100, "lakh": 10**5, "crore": 10**7}
SCALES |= {"万": 10**4, "萬": 10**4, "亿": 10**8, "億": 10**8, "만": 10**4}

NUMBER = re.compile(
    r"(?<![A-Za-z\d_.])(?P<sign>(?<!\))-)?(?:(?P<whole>\d{1,15}) (?=\d+/\d))?"
    r"(?P<value>\d{1,99}/[1-9]\d{0,99}|(?<!\d,)\d{1,99},\d\d?(?!,?\d)|"
    r"(?:\d{1,300}(?:\.\d{1,300})?|\.\d{1,300})(?:[eE][-+]?\d{1,2}(?!\d))?)(?!\d)"
    rf"(?: ?(?P<scale>{'|'.join(SCALES)})(?![a-z]))?"
)
"""One number, in text that `plain_notation` has been through."""

# Each group names one unit. Two quantities whose units are in different groups are not equal.
_UNIT_NAMES = (
    "mm millimeter millimetre, cm centimeter centimetre, m meter metre, km kilometer kilometre kph, "
    "inch inche, ft foot feet, yd yard, mi mile mph, mg milligram, g gram, kg kilogram, lb pound, oz ounce, "
    "ml milliliter millilitre, l liter litre, gal gallon, s sec second, min minute, h hr hour, day, week, "
    "month, year, dollar, cent, °c, °f, am, pm, bc bce, ad ce"
)
_UNITS = {name: group.split()[0] for group in _UNIT_NAMES.split(",") for name in group.split()}
_UNIT = re.compile(
    r"\s*(?:%|°\s?[CF]?|\([^\d()]*\)|[^\W\dA-Za-zπ_][^\d]*|"  # Signs, an aside, or another script.
    r"(?:[mgshlLVWNJKAΩ]|(?<=\s)[A-Za-z]{2,}|[kcmµ][mglLWJV]|[kMG]?(?:Hz|Pa|B)|ft|lbs?|oz|mph|min|hrs?|[ap]m|st|nd|rd|th)"
    r"(?![A-Za-z])(?:[ ./'-]+[^\W\d_]+)*)?\.?"
)
_BEFORE_A_NUMBER = r"\+|≈|\\approx|about|approximately|around|Rs\.?|USD|EUR|GBP|INR|US"
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
_POWER_OF_TEN = re.compile(
    r"(\d{1,30}(?:\.\d{1,30})?)\s*(?:[\u00d7x*·]|\\times|\\cdot)\s*10\s*(?:\^|\*\*)[{(]?([-+]?\d\d?)(?!\d)[})]?"
)
_UNIT_POWER = re.compile(
    r"\b((?:[kcm]m|ft|in|yd|units?|inches|feet|meters|metres)|(?<=\d )m|(?<=/)[sm]) ?\^\{?-?[123]\}?"
)
_CHINESE_NUMBER = re.compile("[零一二两三四五六七八九十百千万]+")
_FUNCTIONS = r"sqrt|sin|cos|tan|cot|sec|csc|log|ln|exp|pi|inf"
FUNCTION = re.compile(rf"\\[a-zA-Z]+(?:\{{[a-z]*matrix\}})?|(?<![a-zA-Z])(?:{_FUNCTIONS})(?![a-zA-Z])")
"""A LaTeX command or a function's name: letters that are mathematics and no prose."""


@dataclass(frozen=True)
class Quantity:
    """A number and the text of its unit, which may be empty."""

    value: Fraction
    unit: str = ""

    def has_unit_of(self, other: "Quantity") -> bool:
        """Tell whether both have one known unit and nothing after it, as `km` and `kilometres` do."""
        unit = _known_unit(self.unit)
        return unit is not None and unit == _known_unit(other.unit) and (self.unit + other.unit).isalpha()

    def equals(self, other: "Quantity") -> bool:
        """Tell whether the values agree. A missing unit matches any, and 50% is also 0.5."""
        units = {_known_unit(self.unit), _known_unit(other.unit)} - {None}
        if len(units) > 1:
            return False
        if self.unit == "%" and not other.unit and _close(self.value / 100, other.value):
            return True
        if other.unit == "%" and not self.unit and _close(other.value / 100, self.value):
            return True
        return _close(self.value, other.value)


def _known_unit(unit: str) -> str | None:
    name = re.match(r"[°a-z]*", unit.lower().lstrip("("))[0]  # type: ignore[index]
    return _UNITS.get(name) or (_UNITS.get(name.removesuffix("s")) if len(name) > 2 else None)


def _close(a: Fraction, b: Fraction) -> bool:
    """Tell whether two numbers are equal, or are fractions that agree to six decimals as in math-verify.

    So 0.333333 is a third, but a small number is never taken for zero.
    """
    return a == b or (a.denominator > 1 < b.denominator and abs(a - b) < min(5e-7, abs(a) * 1e-5))


def ascii_digits(text: str) -> str:
    """Write the digits and signs of any script as ASCII, ² as ^2 and ½ as 1/2."""
    if text.isascii():
        return text
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺]*[⁰¹²³⁴⁵⁶⁷⁸⁹]", lambda power: "^" + power[0].translate(_SUPERSCRIPTS), text)
    text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text)
    text = re.sub(r"\d", lambda digit: str(unicodedata.digit(digit[0])), text)
    text = re.sub("\uff0c", ", ", text)
    text = unicodedata.normalize("NFKC", text)
    return text.translate(str.maketrans("\u2212\u2013\u2044\u066b\u066c\u066a", "--/.,%"))


def bare_numbers(text: str) -> str:
    """Remove currency signs and thousands separators, and multiply out powers of ten."""
    text = text.replace("{,}", ",").replace(",\\!", ",").replace("\\,", " ")
    text = re.sub(r"\\?[$€£¥₹]", "", text)
    text = re.sub(r"(?i)(?<![\d] )\b(?:minus|negative) (?=\d)", "-", text)
    dotted = r"(?<![\d.,])\d{1,3}(?:(?:\.\d{3}){2,}(?!\.?\d)|\.\d{3}(?=,\d\d?(?!\d)))"
    text = re.sub(dotted, lambda number: number[0].replace(".", ""), text)
    grouped = r"(?<![\d.,])[1-9]\d{0,2}(?:(?:,\d\d)*,\d{3}(?:,\d{3})*|(?:[ \u00a0\u202f\u2009']\d{3})+)(?!\d)"
    text = re.sub(grouped, lambda number: re.sub(r"\D", "", number[0]), text)
    return _POWER_OF_TEN.sub(lambda number: f"{Decimal(number[1]).scaleb(int(number[2])):f}", text)


def plain_notation(text: str) -> str:
    """Write numbers, simple fractions and units without LaTeX. Other mathematics stays as it is."""
    text = ascii_digits(text)
    text = re.sub(r"\\(?:text|textbf|textit|mathrm|mathbf|mbox)\s*\{([^{}]*)\}", r" \1", text)
    text = re.sub(r"(?<!\\)\\(?:[()\[\]]|left\b|right\b|displaystyle\b)", "", text)
    text = re.sub(r"(?<!\\)\\[; ]|\\q?quad\b|~", " ", text)
    text = re.sub(r"\^\s*\{?\\circ\}?|\\degree", "°", text).replace("\\%", "%")
    text = re.sub(r"(?<=\d) ?per ?cent\b", "%", text)
    text = re.sub(r"[ \t]{2,}", " ", bare_numbers(text))
    return _UNIT_POWER.sub(r"\1", text)


def slashed_fractions(text: str) -> str:
    """Write \\frac{3}{4} as 3/4, and 2\\frac{1}{2} as 2 1/2."""
    text = re.sub(r"(?<=\d)(?=\\[dt]?frac)", " ", text)
    text = re.sub(r"\\[dt]?frac\s*\{(-?\d+)\}\s*\{(\d+)\}", r"\1/\2", text)
    return re.sub(r"\\[dt]?frac ?(\d)(\d)", r"\1/\2", text)


def chinese_numbers(text: str) -> str:
    """Write Chinese numerals as digits, such as 十八 as 18."""

    def digits(numeral: re.Match[str]) -> str:
        total = digit = 0
        for character in numeral[0].replace("两", "二"):
            value = int(unicodedata.numeric(character))
            if value < 10:
                digit = digit * 10 + value
            elif value == 10_000:
                total, digit = ((total + digit) or 1) * value, 0
            else:
                total, digit = total + (digit or 1) * value, 0
        return str(total + digit)

    return _CHINESE_NUMBER.sub(lambda numeral: digits(numeral) if len(numeral[0]) < 20 else "", text)


def read_quantity(text: str) -> Quantity | None:
    """Read a text that is one number, perhaps with a unit or as in `x = 5`. Anything else is None."""
    text = slashed_fractions(plain_notation(text)).strip()
    text = re.sub(rf"^(?:[a-zA-Z](?:_\{{?\w\}}?)?\s*=|{_BEFORE_A_NUMBER})\s*", "", text)
    number = NUMBER.match(text)
    if not number or not _UNIT.fullmatch(text, number.end()):
        return None
    unit = text[number.end() :].strip(" .")
    if FUNCTION.fullmatch(unit) and unit != "sec":
        return None
    value = int(number["whole"] or 0) + Fraction(number["value"].replace(",", "."))
    value *= SCALES.get(number["scale"], 1)
    return Quantity(-value if number["sign"] else value, unit)


def read_several(text: str) -> list[Quantity] | None:
    """Read a list of two or more numbers, such as `16, 81` or `x = 2 or x = 3`."""
    parts = re.split(r"\s*(?:,? (?:and|or) |[,;、和或])\s*", plain_notation(text).strip())
    quantities = [quantity for quantity in map(read_quantity, parts) if quantity]
    return quantities if len(quantities) == len(parts) > 1 else None


def is_formula(text: str) -> bool:
    """Tell whether a text is mathematics beyond a number, such as `6+9i`, `(3, 4)` or `\\sqrt{2}`."""
    text = plain_notation(text).strip()
    if read_quantity(text) or re.search(r"[^\W\d_π]{3}", FUNCTION.sub(" ", text)):
        return False
    operation = r"\\[a-zA-Z]|[√π∞±]|[\w)}]\s*[\^=<>≤≥+*]=?\s*[-\w({\\]|(?:sqrt|sin|cos|log|ln)\(|\d\("
    difference = r"(?<![A-Za-z])[a-z]\s*[-/]\s*\d|\d\s*[-/]\s*\d*[a-z](?![a-z])|^[a-z] ?[-/] ?[a-z]$"
    tuple_or_interval = r"^\\?[(\[{]\s*-?[\d.]+[^,]*,.*[)\]}]$"
    return bool(re.search(f"{operation}|{difference}|{tuple_or_interval}", text))
