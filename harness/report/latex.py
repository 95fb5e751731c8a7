"""The results table as LaTeX that pdfLaTeX compiles."""

import re
import unicodedata

from harness.report.tables import Cell, Results, build_tables, format_caption, format_legend

PREAMBLE = r"\usepackage[T1]{fontenc} \usepackage{booktabs,graphicx}"

_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    **{
        letter: f"$\\{unicodedata.name(letter).split()[-1].lower()}$"
        for letter in "αβγδεζηθικμνξπρστυφχψω"
    },
    "λ": r"$\lambda$",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "✓": r"$\surd$",
    "±": r"$\pm$",
    "–": "--",
    "†": r"\dag{}",
}


def format_latex(results: Results) -> str:
    """Return a `table*` for each test set, with each column's best score in bold."""
    lines = [f"% Needs {PREAMBLE}"]
    footer = f"{format_legend(results)} The best scores are bold. {results['note']}"
    for table in build_tables(results):
        header = [Cell(title) for title in table.header]
        first, *body = (
            " & ".join(map(_format_cell, row)) + r" \\" for row in (header, *table.rows)
        )
        label = re.sub(r"[^a-z0-9]+", "-", f"{results['recipe']} {table.test}".lower())
        lines += [
            r"\begin{table*}",
            rf"\caption{{{_escape_text(f'{format_caption(results, table)} {footer}')}}}",
            rf"\label{{tab:{label}}}",
            rf"\resizebox{{\linewidth}}{{!}}{{\begin{{tabular}}{{l{'c' * (len(header) - 1)}}}",
            *(r"\toprule", first, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table*}",
        ]
    return "\n".join(lines) + "\n"


def _format_cell(cell: Cell) -> str:
    text = rf"\textbf{{{_escape_text(cell.text)}}}" if cell.is_best else _escape_text(cell.text)
    return str(Cell(text, _escape_text(cell.interval)))


def _escape_text(text: str) -> str:
    return "".join(map(_escape_character, " ".join(unicodedata.normalize("NFC", text).split())))


def _escape_character(character: str) -> str:
    """A character outside the European code pages, which T1 fonts cover, becomes its code point."""
    if character in _ESCAPES:
        return _ESCAPES[character]
    is_european = any(character.encode(page, "ignore") for page in ("cp1250", "cp1252", "cp1254"))
    if is_european and character.isprintable():
        return character
    return rf"\textless{{}}U+{ord(character):04X}\textgreater{{}}"
