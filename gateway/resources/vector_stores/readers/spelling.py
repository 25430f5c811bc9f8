"""Rewrites as plain text what anydoc would drop or misread in a package, such as 10⁶, µ or a ticked box."""

import re
from contextlib import suppress
from datetime import date, timedelta
from typing import Any

from lxml import etree

from .asides import parse_xml
from .typography import UNKNOWN, raised

# A part is parsed only if it has one of these.
_SIGNS = re.compile(
    rb"superscript|baseline=|:ruby>|<sup|text-position|:rStyle |:position |:noBreakHyphen|:sym |:ffData>"
    rb'|"Symbol"|"Wingdings|:numCache>'
)
_OF_RUN = "/../../*[local-name()='t']"
_VALUE = "@*[local-name()='val']"
# In Word and Excel, in Word by its height, in PowerPoint, and in EPUB
_RAISED_TEXT = etree.XPath(
    f"//*[local-name()='vertAlign'][{_VALUE}='superscript']{_OF_RUN}"
    f" | //*[local-name()='position'][{_VALUE} >= 6]{_OF_RUN}[string-length() < 5]"
    " | //*[local-name()='rPr'][@baseline > 0]/../*[local-name()='t'] | //*[local-name()='sup']"
)
_RAISED_STYLES = etree.XPath(
    "//*[@*[local-name()='text-position'][starts-with(., 'super') or substring-before(., '%') > 0]]"
    f"/../@*[local-name()='name'] | //*[local-name()='vertAlign'][{_VALUE}='superscript']"
    "/../../@*[local-name()='styleId']"
)
# These fonts draw their own signs in the place of letters.
_SIGNS_BY_FONT = {
    "Symbol": {each: each for each in " !#%&()+,./0123456789:;<=>?[]_{|}°±"}
    | dict(zip("abcdefghijklmnopqrstuvwxyz", "αβχδεφγηιϕκλμνοπθρστυϖωξψζ", strict=True))
    | dict(zip("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ", strict=True))
    | dict(zip("-*£³´¸¹»¥®¬·¢ÒÓÔÖ", "−∗≤≥×÷≠≈∞→←•′®©™√", strict=True)),
    "Wingdings": dict(zip(" þýxo¨qüû§àè", " ☑☒☒☐☐☐✓✗▪→→", strict=True)),
}


def spelled_out(parts: dict[str, bytes]) -> dict[str, bytes]:
    trees = {}
    for name, part in parts.items():
        if name.endswith((".xml", "html")) and _SIGNS.search(part):
            with suppress(etree.XMLSyntaxError):  # anydoc judges whether it can do without this part
                trees[name] = parse_xml(part)
    shared = {style for name in trees if name.endswith("styles.xml") for style in _RAISED_STYLES(trees[name])}
    for root in trees.values():
        _write_signs(root)
        _write_raised(root, shared.union(_RAISED_STYLES(root)))
        _write_choices(root)
        _write_charts(root)
        for base in list(root.iter("{*}rubyBase")):  # the words under furigana
            _replace(base.getparent(), "".join(text.text or "" for text in base.iter("{*}t")))
    return parts | {
        name: etree.tostring(root.getroottree(), encoding="utf-8") for name, root in trees.items()
    }


def _attribute(element: Any, name: str = "val") -> str:
    pairs = () if element is None else element.items()
    return next((value for key, value in pairs if key.rpartition("}")[2] == name), "")


def _replace(element: Any, text: str) -> None:
    """With a piece of Word's text."""
    element.clear(keep_tail=True)
    element.tag, element.text = etree.QName(element, "t"), text
    element.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")


def _in_font(font: str, text: str) -> str:
    """Word may add F000 to a sign's code."""
    signs = _SIGNS_BY_FONT.get(font, {})
    return "".join(signs.get(chr(ord(e) & 0xFF), UNKNOWN) if ord(e) >> 8 in (0, 0xF0) else e for e in text)


def _write_signs(root: Any) -> None:
    for fonts in root.iter("{*}rFonts", "{*}latin"):
        if (font := _attribute(fonts, "ascii") or _attribute(fonts, "typeface")) in _SIGNS_BY_FONT:
            for text in fonts.getparent().itersiblings("{*}t"):
                text.text = _in_font(font, text.text or "")
    for sign in list(root.iter("{*}sym")):
        if code := _attribute(sign, "char"):
            _replace(sign, _in_font(_attribute(sign, "font"), chr(int(code, 16))))
        else:  # on a slide, it names the font of the run's private codes
            font = _attribute(sign, "typeface")
            for text in sign.getparent().itersiblings("{*}t"):
                text.text = "".join(_in_font(font, e) if ord(e) >> 8 == 0xF0 else e for e in text.text or "")
    for hyphen in list(root.iter("{*}noBreakHyphen")):
        _replace(hyphen, "-")


def _write_raised(root: Any, styles: set[str]) -> None:
    spans = [span for span in root.iter("{*}span") if _attribute(span, "style-name") in styles]
    styled = (style.getparent() for style in root.iter("{*}rStyle") if _attribute(style) in styles)
    runs = [text for properties in styled for text in properties.itersiblings("{*}t")]
    for element in [*_RAISED_TEXT(root), *spans, *runs]:
        element.text = element.text and raised(element.text)


def _write_choices(root: Any) -> None:
    """Word's form fields keep what was ticked or chosen beside their definition."""
    for field in list(root.iter("{*}checkBox", "{*}ddList")):
        if (start := next(field.iterancestors("{*}fldChar"), None)) is None:
            continue
        states = (field.find(f"{{*}}{name}") for name in ("checked", "result", "default"))
        state = next((_attribute(each) or "1" for each in states if each is not None), "0")
        if etree.QName(field).localname == "checkBox":
            text = "[ ] " if state in ("0", "false", "off") else "[x] "
        else:
            text = "".join(map(_attribute, field.findall("{*}listEntry")[int(state) :][:1]))
        start.addprevious(piece := start.makeelement(start.tag))
        _replace(piece, text)


def _write_charts(root: Any) -> None:
    """anydoc knows only series of categories and values, and prints a date as its number."""
    for axis in root.iter("{*}xVal", "{*}yVal"):
        axis.tag = etree.QName(axis, "cat" if axis.tag.endswith("xVal") else "val")
    is_1904 = _attribute(root.find("{*}date1904")) in ("1", "true")
    first = date(1904, 1, 1) if is_1904 else date(1899, 12, 30)
    for numbers in root.iter("{*}numCache"):
        if re.search("yy|mmm|[dm][-/.][dm]", numbers.findtext("{*}formatCode") or ""):
            for value in numbers.iter("{*}v"):
                with suppress(ValueError, OverflowError):
                    value.text = str(first + timedelta(float(value.text or "")))
