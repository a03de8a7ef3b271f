"""Writes Markdown in which the user's text stays text."""

import re
from collections.abc import Sequence


def escaped(text: str) -> str:
    """`text` on one line, with nothing in it that Markdown or a table would act on."""
    return re.sub(r"[\\`*<\[\]|#~&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A table that also reads well in a terminal. Its cells are Markdown already."""
    if not rows:
        return ""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return "\n".join(
        f"| {' | '.join(map(str.ljust, row, widths))} |"
        for row in [header, ["-" * width for width in widths], *rows]
    )
