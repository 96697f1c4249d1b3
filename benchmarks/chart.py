"""Draws docs/speed.svg, the README's chart, from the figures in docs/performance.md."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
RATE = r" \| ([\d,]+)"
PEERS_RATE = r" \| [\d,]+; ([\d,]+)"
OURS, DALI, STOCK = "#d1491f", "#5b7f95", "#a3a9ad"
# Each bar's label, colour, and where its figure stands.
BARS = [
    ('torchdali, cache="gpu", 2 cores', OURS, r'\| With `cache="gpu"`[^|]*' + RATE),
    ("torchdali, 16 cores", OURS, r"\| Training" + RATE),
    ("torchdali, 8 cores", OURS, r"\| Training, torchdali held to 8 cores" + RATE),
    ("torchdali, own Dataset, 16 cores", OURS, r"\| The training chain \| v1" + RATE),
    ("torchdali, 2 cores", OURS, r"\| Training, both held to 2 cores" + RATE),
    ("DALI, 16 cores", DALI, r"\| Training" + PEERS_RATE),
    ("DALI, 2 cores", DALI, r"\| Training, both held to 2 cores" + PEERS_RATE),
    ("Stock DataLoader, 16 cores", STOCK, r"\| The training chain \| v1 \| [\d,]+" + RATE),
]


def read_figures() -> list[str]:
    page, figures = (DOCS / "performance.md").read_text(), []
    for label, _, pattern in BARS:
        found = re.findall(pattern, page)
        if len(found) != 1:
            raise ValueError(f"performance.md has {len(found)} figures for {label!r}")
        figures += found
    return figures


def main() -> None:
    import matplotlib
    from matplotlib.figure import Figure

    # Text stays text, and a second run writes the same file.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "torchdali"})
    figures = read_figures()
    labels, colours, _ = zip(*BARS, strict=True)
    chart = Figure((8, 3.4), layout="constrained")
    axes = chart.subplots()
    bars = axes.barh(labels, [int(text.replace(",", "")) for text in figures], color=colours)
    axes.bar_label(bars, figures, padding=4)
    axes.invert_yaxis()
    axes.margins(x=0.13)
    axes.set_xticks([])
    axes.tick_params(left=False)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    chart.suptitle("ImageNet training batches on an H100, in images a second")
    chart.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
