"""Writes the results into the docs, between `<!-- figures: NAME -->` and `<!-- end -->`.

NAME is a suite, `readme`, `library-table`, or `others` for the suites that no page names.
"""

import re
import textwrap
from pathlib import Path

from benchmarks import suites
from benchmarks.chart import draw_chart
from benchmarks.library_table import library_table
from benchmarks.results import ROOT, JobResult, Results, Row, SuiteResult
from benchmarks.tables import cell, markdown, table

BLOCK = re.compile(r"(<!-- figures: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)
# These tune a loader. Any other setting says which kind of loader a row is about.
TUNING = ("num_workers", "num_threads", "threads", "hw_decoder_load", "dont_use_mmap", "decoders")


def pages(results: Results) -> dict[Path, str]:
    """What each file with figures should hold."""
    paths = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    texts = {path: text for path in paths if BLOCK.search(text := path.read_text())}
    named = {found[2] for text in texts.values() for found in BLOCK.finditer(text)}
    blocks = dict.fromkeys(suites.names(), "This suite has no published figures.")
    blocks |= {name: section(result) for name, result in results.items()}
    blocks["others"] = "\n\n".join(
        f"## Suite `{name}`\n\n{result['summary']}\n\n{blocks[name]}"
        for name, result in results.items()
        if name not in named
    )
    blocks["readme"] = readme(results)
    blocks["library-table"] = library_table(results)
    if unknown := named - blocks.keys():
        raise ValueError(f"the docs ask for figures that no suite has: {sorted(unknown)}")
    filled = {
        path: BLOCK.sub(lambda found: f"{found[1]}\n{blocks[found[2]]}\n\n{found[3]}", text)
        for path, text in texts.items()
    }
    charts = {
        "speed": chart(results["headline"]),
        "libraries": chart_of_gains("library", results["libraries"]),
        "formats": chart_of_gains("format", results["formats"]),
    }
    return filled | {ROOT / "docs" / f"{name}.svg": text for name, text in charts.items()}


def wrapped(text: str) -> str:
    return textwrap.fill(text, 120, break_long_words=False, break_on_hyphens=False)


def machine(result: SuiteResult) -> str:
    gpu, cpu, cores = (result["hardware"][key] for key in ("gpu", "cpu", "cores"))
    cpu = re.sub(r"\((R|TM)\)| Processor", "", cpu)
    return f"{cores} {cpu} cores{f' and one {gpu}' if gpu else ', without a GPU'}"


def section(result: SuiteResult) -> str:
    commit, date = result["commit"], result["date"]
    when = f"at commit {commit} on {date}" if date else f"at or before commit {commit}"
    cores, has_one_job = result["hardware"]["cores"], len(result["jobs"]) == 1
    groups = [for_readers(jobs, cores, has_one_job) for jobs in alike_jobs(result)]
    origin = f"This was measured {when}, on {machine(result)}."
    notes = [
        line.strip().removesuffix(".") for note in result["notes"] for line in note.split("\n")
    ]
    if versions := [f"{name} {version}" for name, version in result["versions"].items()]:
        notes.append(f"The versions are {', '.join(versions)}")
    bullets = (f"- {wrapped(note)}.".replace("\n", "\n  ") for note in dict.fromkeys(notes))
    tuning = [job for _, jobs in groups for job in jobs if job["rows"]]
    details = filter(None, ["\n".join(bullets), tuning and table(tuning)])
    parts = [*(table(jobs) for jobs, _ in groups), wrapped(result["method"]), wrapped(origin)]
    if folded := "\n\n".join(details):
        parts.append(f"<details><summary>Notes and settings</summary>\n\n{folded}\n\n</details>")
    return "\n\n".join(parts)


def for_readers(
    jobs: list[JobResult], cores: int, has_one_job: bool
) -> tuple[list[JobResult], list[JobResult]]:
    """Splits the figures from the loaders' tuning, and leaves out columns that say nothing."""
    has_all_cores = all(row.get("cores", cores) == cores for job in jobs for row in job["rows"])
    figures, tunings = [], []
    for job in jobs:
        title = "" if has_one_job and len(job["rows"]) > 1 else job["title"]
        figures.append({"title": title, "rows": []})
        tunings.append({"title": title, "rows": []})
        loaders = [row.get("loader") for row in job["rows"]]
        for row in map(dict, job["rows"]):
            if has_all_cores:
                row.pop("cores", None)
            if "loader" in row:
                settings = dict(re.findall(r"`(\w+)=(.*?)`", row.pop("settings", None) or ""))
                tuning = {f"`{name}`": settings.pop(name) for name in TUNING if name in settings}
                if loaders.count(row["loader"]) > 1 or "cache" in settings:
                    row["loader"] += "".join(f", `{n}={value}`" for n, value in settings.items())
                if tuning:
                    names = {key: row[key] for key in ("loader", "cores") if key in row}
                    tunings[-1]["rows"].append(names | tuning)
            figures[-1]["rows"].append(row)
    return figures, tunings


def alike_jobs(result: SuiteResult) -> list[list[JobResult]]:
    """A job that measures other things starts a new table, so that no table is half empty."""
    groups: list[list[JobResult]] = []
    shown: set[str] = set()
    for job in result["jobs"].values():
        keys = {key for row in job["rows"] for key, value in row.items() if value is not None}
        if not groups or len(keys - shown) * len(shown - keys) > 2:
            groups.append([])
            shown = set()
        groups[-1].append(job)
        shown |= keys
    return groups


def row_of(result: SuiteResult, job: str, loader: str, number: int = 0) -> Row:
    rows = [row for row in result["jobs"][job]["rows"] if row["loader"] == loader]
    return rows[number] if rows else {}


def readme(results: Results) -> str:
    headline, formats, cpu = results["headline"], results["formats"], results["cpu"]
    lines = [["Job", "Cores", "torchdali", f"DALI {headline['versions']['DALI']}", "Stock loader"]]
    for title, result, job in [
        ("From an `ImageFolder`", headline, "train"),
        ("From an `ImageFolder`", headline, "two-cores"),
        ("From a hand-written `Dataset`", headline, "traced"),
        ("DALI's ResNet-50 pipeline", headline, "pipeline"),
        ("A slow case: all files WebP", formats, "webp"),
        ("Without a GPU", cpu, "train"),
    ]:
        rows = [row_of(result, job, loader) for loader in ("torchdali", "DALI", "stock")]
        ours, *peers = (cell("rate", row.get("rate")) for row in rows)
        lines.append([title, str(rows[0]["cores"]), f"**{ours}**", *peers])
    cached = row_of(headline, "train", "torchdali", 2)
    rate = f"**{cell('rate', cached['rate'])}**"
    lines.insert(3, ['Later epochs with `cache="gpu"`', str(cached["cores"]), rate, "", ""])
    spread = results["spread"]["jobs"]["all-cores"]["rows"][0]
    slowest, fastest = (cell("rate", spread[f"{end}_rate"]) for end in ("slowest", "fastest"))
    ours, dali = (
        row_of(results["training"], "resnet18", loader)["of_that_rate_share"]
        for loader in ("torchdali", "DALI")
    )
    elsewhere = "".join(
        f" The {row} was measured on {machine(result)}."
        for row, result in [("slow case", formats), ("last row", cpu)]
        if machine(result) != machine(headline)
    )
    paragraphs = [
        f"The figures are images a second, on {machine(headline)}.{elsewhere}",
        f"Our rate from files depends on the host's speed. On {machine(results['spread'])}, the "
        f"first job ran at {slowest} to {fastest} images a second.",
        f"With torchdali, a ResNet-18 trains at {ours:.0%} of its rate on a constant batch. With "
        f"DALI it trains at {dali:.0%}.",
    ]
    return "\n\n".join([markdown(lines), *map(wrapped, paragraphs)])


def chart(headline: SuiteResult) -> str:
    bars = [
        ("torchdali", row_of(headline, "train", "torchdali")),
        ("torchdali", row_of(headline, "train", "torchdali", 1)),
        ('torchdali, cache="gpu"', row_of(headline, "train", "torchdali", 2)),
        ("torchdali", row_of(headline, "two-cores", "torchdali")),
        ("torchdali, own Dataset", row_of(headline, "traced", "torchdali")),
        ("DALI", row_of(headline, "train", "DALI")),
        ("DALI", row_of(headline, "two-cores", "DALI")),
        ("Stock DataLoader", row_of(headline, "traced", "stock")),
    ]
    gpu = headline["hardware"]["gpu"] or "the CPU"
    title = f"ImageNet training batches, in images a second ({gpu})"
    return draw_chart(title, [(f"{name}, {row['cores']} cores", row) for name, row in bars])


def chart_of_gains(what: str, result: SuiteResult) -> str:
    firsts = ((job["title"].replace("`", ""), job["rows"][0]) for job in result["jobs"].values())
    bars = [(title, row) for title, row in firsts if row.get("times_stock")]
    gpu = result["hardware"]["gpu"] or "the CPU"
    return draw_chart(f"Gain over the stock loader, by {what} ({gpu})", bars, "times_stock")
