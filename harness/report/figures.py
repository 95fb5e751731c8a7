"""Render Matplotlib figures so that names in any script stay legible."""

import io
import warnings
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text

MAX_NAME_LENGTH = 48
_MAX_ESCAPED_LENGTH = 25
_DEFAULT_FAMILY = "DejaVu Sans"

literal_text = matplotlib.rc_context({"text.parse_math": False})
"""Decorator for functions that draw text, so that a `$` in a name starts no formula."""


def shorten_name(name: str, max_length: int = MAX_NAME_LENGTH) -> str:
    """Return `name` without control characters, truncated to `max_length` characters."""
    name = "".join(character if character.isprintable() else " " for character in name)
    return name if len(name) <= max_length else name[: max_length - 1] + "…"


def render_svg(figure: Figure) -> bytes:
    """Return an SVG image that keeps text as text, which the viewer draws with its own fonts."""
    buffer = io.BytesIO()
    settings = {"svg.fonttype": "none", "svg.hashsalt": "harness", "text.parse_math": False}
    with matplotlib.rc_context(settings), warnings.catch_warnings():  # type: ignore[arg-type]
        # Matplotlib's fonts only measure the text here.
        warnings.simplefilter("ignore", UserWarning)
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()


@literal_text
def save_png(figure: Figure, path: Path) -> None:
    """Write a PNG image, using any installed font for the characters that the default lacks.

    If no font has some character, the PNG shows its code point, such as `<U+9CE5>`, and an SVG
    image with the real text is written beside it.
    """
    tick_labels = {
        axis: [t.get_text() for t in axis.get_ticklabels()] for axis in figure.findobj(Axis)
    }
    characters = {character for text in figure.findobj(Text) for character in text.get_text()}
    families = {_find_font_family(character) for character in characters}
    if None in families:
        path.with_suffix(".svg").write_bytes(render_svg(figure))
    for axis, labels in tick_labels.items():
        # A tick's text is regenerated when drawn, so it has to be replaced in the formatter.
        escaped_labels = list(map(_escape_missing_glyphs, labels))
        if escaped_labels != labels:
            axis.set_ticks(axis.get_ticklocs(), escaped_labels)
    fallback_families = sorted(filter(None, families - {_DEFAULT_FAMILY}))
    for text in figure.findobj(Text):
        text.set_text(_escape_missing_glyphs(text.get_text()))
        text.set_fontfamily([_DEFAULT_FAMILY, *fallback_families])
    figure.savefig(path, format="png", dpi=130)


def _escape_missing_glyphs(text: str) -> str:
    escaped = "".join(
        character if _find_font_family(character) else f"<U+{ord(character):04X}>"
        for character in text
    )
    return text if escaped == text else shorten_name(escaped, max(len(text), _MAX_ESCAPED_LENGTH))


@cache
def _find_font_family(character: str) -> str | None:
    """Return a font family that has a glyph for `character`, preferring the default family."""
    if character.isascii():
        return _DEFAULT_FAMILY
    fonts = font_manager.fontManager.ttflist
    for font in sorted(fonts, key=lambda font: (font.name != _DEFAULT_FAMILY, font.name)):
        # The Last Resort font maps every character to a placeholder.
        is_usable = (font.style, font.weight) == ("normal", 400) and "Last Resort" not in font.name
        if is_usable and font_manager.get_font(font.fname).get_char_index(ord(character)):
            return font.name
    return None
