"""Plain aligned tables, which never wrap and so survive a pipe."""

from collections.abc import Sequence

from rich.cells import cell_len


def aligned(rows: Sequence[Sequence[str]], sides: str = "<") -> str:
    """The rows as a table. `sides` has "<" or ">" for the first columns, and the rest get ">"."""
    sides = sides.ljust(len(rows[0]), ">")
    widths = [max(cell_len(row[place]) for row in rows) for place in range(len(sides))]

    def pad(cell: str, side: str, width: int) -> str:
        space = " " * (width - cell_len(cell))
        return cell + space if side == "<" else space + cell

    return "\n".join("  ".join(map(pad, row, sides, widths)).rstrip() for row in rows)


def points(value: float | None, sign: str = "") -> str:
    """Times 100, as papers print scores."""
    return "-" if value is None else f"{100 * value:{sign}.1f}"
