"""The lines that `torchdali run` prints at exit."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from torchdali._loader.report import Report

_MOST_LINES = 12
_OWN_DRAWS = (
    "random crops and flips on the compiled route have torchvision's distribution, but are not the "
    "stock loader's; `--route traced` gives those"
)


@dataclass(frozen=True)
class Outcome:
    """What became of one loader."""

    rank: int | None
    dataset: str  # The name of its class.
    on_gpu: bool  # Whether it delivered images there.
    own_random_draws: bool
    report: Report

    def as_dict(self) -> dict[str, object]:
        fields = dataclasses.asdict(self)
        report = fields.pop("report")
        return {**fields, **report}


def prefix(rank: int | None) -> str:
    return "torchdali:" if rank is None else f"torchdali: rank {rank}:"


def summary(outcomes: Sequence[Outcome]) -> list[str]:
    """A line for each loader or, if there are many, for each kind of loader."""
    if len(outcomes) <= _MOST_LINES:
        lines = [_line(f"loader {n}", [outcome]) for n, outcome in enumerate(outcomes, 1)]
    else:
        kinds: dict[tuple[str, str], list[Outcome]] = {}
        for outcome in outcomes:
            kinds.setdefault((outcome.dataset, outcome.report.route), []).append(outcome)
        groups = sorted(kinds.values(), key=_waited, reverse=True)
        lines = [_line(_counted(len(group)), group) for group in groups[:_MOST_LINES]]
        if rest := sum(map(len, groups[_MOST_LINES:])):
            lines.append(f"{prefix(outcomes[0].rank)} and {_counted(rest)} that waited less")
    if drawn := [outcome for outcome in outcomes if outcome.own_random_draws]:
        lines.append(f"{prefix(drawn[0].rank)} {_OWN_DRAWS}")
    return lines


def _counted(loaders: int) -> str:
    return "1 loader" if loaders == 1 else f"{loaders:,} loaders"


def _waited(group: Sequence[Outcome]) -> float:
    return sum(outcome.report.wait_seconds for outcome in group)


def _line(name: str, group: Sequence[Outcome]) -> str:
    reports = [outcome.report for outcome in group]
    accelerated = sum(report.accelerated for report in reports)
    images = sum(report.images for report in reports)
    where = " on the GPU" if any(outcome.on_gpu for outcome in group) else ""
    reason = _main_reason(max(reports, key=lambda report: report.images - report.accelerated))
    return (
        f"{prefix(group[0].rank)} {name} ({group[0].dataset}): {accelerated:,} of {images:,} "
        f"images accelerated{where}, {reports[0].route} route, waited {_waited(group):,.1f} s"
        + (f"; {' '.join(reason.split())}" if reason else "")
    )


def _main_reason(report: Report) -> str | None:
    if report.reasons:
        # Without images, why the loader is not compiled is beside the point.
        return report.reasons[0]
    if report.accelerated < report.images:
        if report.route == "compiled":
            return "Pillow decoded the others, which `torchdali check` lists"
        return next(reversed(report.notes), None)
    return next(iter(report.notes), None) if report.route == "traced" else None
