"""Rows as Markdown."""

from benchmarks.cells import Row


def table(title: str, rows: list[Row], note: str = "") -> str:
    """A section with a column for each key of any row, or empty text without rows."""
    if not rows:
        return ""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    lines = [columns, ["---"] * len(columns), *([_text(row.get(key)) for key in columns] for row in rows)]
    body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join(filter(None, [f"## {title}", note, body]))


def _text(value: object) -> str:
    return "" if value is None else " ".join(str(value).replace("|", r"\|").split())
