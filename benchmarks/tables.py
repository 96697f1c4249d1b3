"""Formats rows of figures as Markdown, for the terminal and the docs alike."""

import re
from collections.abc import Iterable

from benchmarks.results import JobResult, Value

# Any other column is titled by its key, whose last word may be one of the units.
COLUMNS = {
    "rate": ("Samples a second", ""),
    "times_dali": ("Against DALI", "{:.1f}×"),  # noqa: RUF001
    "times_stock": ("Against stock", "{:.1f}×"),  # noqa: RUF001
    "times_baseline": ("Against the baseline", "{:.3f}×"),  # noqa: RUF001
    "times_pynvvideocodec": ("Against PyNvVideoCodec", "{:.2f}×"),  # noqa: RUF001
    "dali_rate": ("DALI's rate", ""),
    "kernels_us": ("Kernels, µs", "{:,.0f}"),
    "dali_kernels_us": ("DALI's kernels, µs", "{:,.0f}"),
    "of_that_rate_share": ("Share of that rate", "{:.1%}"),
    "gap": ("Gap", "{:.2f}"),
    "cores_busy": ("Cores busy", "{:.1f}"),
    "copy_HtoD_us": ("Upload, µs", "{:.2f}"),
    "copy_DtoH_us": ("Download, µs", "{:.2f}"),
}
UNITS = {
    "s": (", s", "{:.1f}"),
    "ms": (", ms", ""),
    "us": (", µs", "{:.2f}"),
    "gb": (", GB", "{:.2f}"),
    "mb": (", MB", "{:,.0f}"),
    "mib": (", MiB", "{:,.0f}"),
    "share": ("", "{:.1%}"),
    "loss": (" loss", "{:.3f}"),
    "count": ("", "{:,}"),
}


def column(key: str) -> tuple[str, str]:
    """The title, and the format of its numbers."""
    if key.startswith("`"):  # The name of a setting.
        return key, ""
    if key in COLUMNS:
        return COLUMNS[key]
    name, _, unit = key.rpartition("_")
    suffix, pattern = UNITS.get(unit, ("", ""))
    title = (name if unit in UNITS else key).replace("_", " ").capitalize()
    return re.sub("(?i)gpu", "GPU", title) + suffix, pattern


def cell(key: str, value: Value) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    pattern = column(key)[1]
    if key.startswith("times_") and value < 0.1:  # Or it would show as zero.
        pattern = pattern.replace(".1f", ".2f")
    return pattern.format(value) if pattern else f"{float(f'{value:.4g}'):,.10g}"


def markdown(lines: list[list[str]], aligned: bool = False) -> str:
    widths = [max(map(len, cells)) if aligned else 0 for cells in zip(*lines, strict=True)]
    head, *body = ("| " + " | ".join(map(str.ljust, cells, widths)) + " |" for cells in lines)
    rules = (
        "-" * max(width + 1, 2) + (":" if _are_numbers(cells) and not aligned else "-")
        for width, (_, *cells) in zip(widths, zip(*lines, strict=True), strict=True)
    )
    return "\n".join([head, f"|{'|'.join(rules)}|", *body])


def _are_numbers(cells: list[str]) -> bool:
    return all(re.fullmatch(r"[-\d,.%*\u00d7]*", cell) for cell in cells)


def table(jobs: Iterable[JobResult], aligned: bool = False) -> str:
    rows = [
        {"job": None if number else job["title"] or None, **row}
        for job in jobs
        for number, row in enumerate(job["rows"])
    ]
    keys = list(dict.fromkeys(key for row in rows for key in row))
    if ratios := [key for key in keys if key.startswith("times_")]:  # They stand together.
        start = keys.index(ratios[0])
        keys = list(dict.fromkeys([*keys[:start], *ratios, *keys]))
    shown = [key for key in keys if any(row.get(key) is not None for row in rows)]
    body = [[cell(key, row.get(key)) for key in shown] for row in rows]
    return markdown([[column(key)[0] for key in shown], *body], aligned)
