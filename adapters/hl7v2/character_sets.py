"""Turns a message's bytes into text, as MSH-18 says."""

import re
from collections.abc import Iterable

_ESCAPE = b"\x1b"
_JAPANESE = "iso2022_jp_ext"
# HL7's table 0211, and the names that senders use beside it, without their spaces and punctuation.
_CODECS = {f"{prefix}8859{n}": f"iso8859-{n}" for prefix in ("", "ISO") for n in (*range(1, 12), *range(13, 17))}
_CODECS |= {f"{prefix}125{n}": f"cp125{n}" for prefix in ("WINDOWS", "CP") for n in range(9)}
_CODECS |= dict.fromkeys(("UNICODEUTF8", "UTF8", "ISOIR192"), "utf-8")
_CODECS |= dict.fromkeys(("ISOIR100", "LATIN1"), "iso8859-1")
_CODECS |= dict.fromkeys(("GB180302000", "GB18030", "GBK", "GB2312"), "gb18030")
_CODECS |= dict.fromkeys(("KSX1001", "EUCKR", "CP949"), "cp949")
_CODECS |= dict.fromkeys(("BIG5", "CP950"), "cp950")
_CODECS |= dict.fromkeys(("SHIFTJIS", "SJIS", "CP932", "WINDOWS31J"), "cp932")
_CODECS |= dict.fromkeys(("ISOIR14", "ISOIR87", "ISOIR159", "JAS2020", "JISX0202", "ISO2022JP"), _JAPANESE)
_CODECS |= dict.fromkeys(("ISOIR228", "ISOIR229", "ISOIR233"), "iso2022_jp_2004")
_CODECS["EUCJP"] = "euc_jp"
# Senders that claim these use the site's own encoding for the odd name. A header that can be read is not in UTF-16.
_SAYS_NOTHING = frozenset(("", "ASCII", "USASCII", "ISOIR6", "UNICODE", "UNICODEUTF16", "UNICODEUTF32"))
# In these, a byte of a character may look like a delimiter.
AMBIGUOUS_CODECS = (_JAPANESE, "iso2022_jp_2004", "cp932", "cp950", "gb18030")
# HL7's own way to write an ISO 2022 switch of character set, such as \M2442\.
_WRITTEN_SWITCH = re.compile(rb"\\[CM](2[48][0-9A-Fa-f]{2,4})\\")
# JIS X 0201 has other letters in the places of two delimiters.
_JIS_ROMAN = str.maketrans("¥‾", "\\~")


def named_codec(names: Iterable[str]) -> str | None:
    """Return the codec that MSH-18 names: None if it names none, or "unknown" for a set that is not read."""
    keys = [key for name in names if (key := re.sub(r"[^A-Z0-9]", "", name.upper())) not in _SAYS_NOTHING]
    codecs = [_CODECS.get(key, "unknown") for key in keys]
    if "iso2022_jp_2004" in codecs:
        return "iso2022_jp_2004"
    return next(iter(codecs), None)


def decoded(data: bytes, named: str | None, site_encoding: str) -> str:
    """Return a message's text. Raise ValueError or LookupError if its bytes are not in the encoding that applies."""
    is_japanese = named is not None and named.startswith("iso2022")
    if not data.isascii():
        # ISO 2022 has only seven bits, so a sender that names it with eight means the site's encoding.
        return data.decode(site_encoding if named is None or is_japanese else named)
    if is_japanese:
        data = _WRITTEN_SWITCH.sub(lambda match: _ESCAPE + bytes.fromhex(match[1].decode()), data)
    if _ESCAPE + b"$)C" in data:
        return data.decode("iso2022_kr")
    if _ESCAPE + b"$" in data or (is_japanese and _ESCAPE in data):
        return data.decode(named if named and is_japanese else _JAPANESE).translate(_JIS_ROMAN)
    return data.decode("ascii")
