"""A workbook's cell as Excel shows it. An answer typed as 15% is stored as 0.15."""

import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, to_excel
from xlfmt import format_value

_DATE, _DATE_AND_TIME = "yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss"
_LONGEST_FORMAT = 255  # Excel's own limit
# The formats that a file names by number alone. Some dates follow the computer's settings.
_BUILT_IN = BUILTIN_FORMATS | {14: _DATE, 22: f"{_DATE} h:mm", 47: "mm:ss.0"}
_BUILT_IN[44] = BUILTIN_FORMATS[44].replace(")_(", ");_(")  # openpyxl's lacks its semicolons
# Chinese Excel's.
_BUILT_IN |= {30: _DATE, 31: "yyyy年m月d日", 32: "h时mm分", 33: "h时mm分ss秒"}
_BUILT_IN |= dict.fromkeys([27, 36, 50, 52, 57], "yyyy年m月")
_BUILT_IN |= dict.fromkeys([28, 29, 51, 53, 54, 58], "m月d日")
_BUILT_IN |= dict.fromkeys([34, 35, 55, 56], "h:mm")
_CONTROL = re.compile("_x(00[01][0-9A-Fa-f])_")  # as Excel stores a carriage return


def number_formats(book: Any) -> dict[int, str]:
    """The format of each of the workbook's styles."""
    known = _BUILT_IN | dict(enumerate(book._number_formats, BUILTIN_FORMATS_MAX_SIZE))
    plain = {number: _without_locale(form[:_LONGEST_FORMAT]) for number, form in known.items()}
    return {n: plain.get(style.numFmtId, "General") for n, style in enumerate(book._cell_styles)}


def _without_locale(form: str) -> str:
    """xlfmt knows English alone, and takes a locale, such as [$-804], for a dollar sign."""
    if re.match(r"\[\$-(F800|x-sysdate)\]", form, re.IGNORECASE):  # the computer's long date
        return _DATE
    if form.lower().replace("\\", "") in (_DATE_AND_TIME, f"{_DATE} h:mm:ss"):
        return _DATE_AND_TIME
    form = re.sub(r"\[\$-[^\]]*\]", "", form).replace("上午/下午", "")
    return form.replace("aaaa", "dddd")


def shown(value: Any, form: str, from_1904: bool) -> str:
    if isinstance(value, str):
        return _CONTROL.sub(lambda code: chr(int(code[1], 16)), value)
    if isinstance(value, bool):
        return str(value).upper()
    if not isinstance(value, int | float):  # a date or a time, stored as ISO text
        value = to_excel(value, MAC_EPOCH if from_1904 else WINDOWS_EPOCH)
    if form == _DATE_AND_TIME and value % 1 == 0:  # pandas and openpyxl give it to plain dates
        form = _DATE
    if form.lower() not in ("general", "@"):
        with suppress(ValueError, ArithmeticError):  # Excel shows ####, as for the year 50,000
            return format_value(value, form, date1904=from_1904).strip()
    # General shows as many digits as the column has room for. Take all, as the formula bar does.
    return str(value) if isinstance(value, int) else f"{Decimal(f'{value:.15g}'):f}"
