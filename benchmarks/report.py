"""Results as progress lines, Markdown tables and a chart. `results` maps row names to entries."""

import os
import re
import statistics
import sys
from pathlib import Path

import numpy as np

from benchmarks.race import OURS, PACKAGE
from benchmarks.rows import FIT, PEAK_SIZE, STEP, SWEEP_TARGETS, Goal, median, runs_of, value_of

DOCS = PACKAGE.parent / "docs"


def machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores, python = len(os.sched_getaffinity(0)), sys.version.split()[0]
    processor = model[1] if model else os.uname().machine
    return f"{cores} cores of {processor}, Python {python}, NumPy {np.__version__}"


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def quantity(value, unit):
    scale, unit = scaled(value, unit)
    return f"{number(value * scale)}{'' if unit == 'x' else ' '}{unit}".strip()


def scaled(value, unit):
    if unit != "s" or abs(value) >= 1:
        return 1, unit
    return (1e3, "ms") if abs(value) >= 1e-3 else (1e6, "µs")


def spread(entry, unit):
    """The median and, in brackets, the range."""
    if "samples" not in entry:
        return entry.get("note", "")
    samples = entry["samples"]
    middle = statistics.median(samples)
    low, high = (number(x * scaled(middle, unit)[0]) for x in (min(samples), max(samples)))
    return quantity(middle, unit) + f" ({low}-{high})" * (len(samples) > 1)


def cost(entry):
    """Time to the first result, and peak memory."""
    parts = [("first", "s"), ("memory", "MiB")]
    return ", ".join(quantity(entry[key], unit) for key, unit in parts if key in entry)


def verdict(goal, entries):
    value = value_of(goal, entries)
    if value is None:
        return "not measured"
    met = value <= goal.target if goal.at_most else value >= goal.target
    target = f"{'≤' if goal.at_most else '≥'} {quantity(goal.target, goal.unit)}"
    if runs := runs_of(goal, entries):
        scale = scaled(value, goal.unit)[0]
        target = f"{number(min(runs) * scale)}-{number(max(runs) * scale)}; {target}"
    return f"{quantity(value, goal.unit)} ({target}{'' if met else ', **missed**'})"


def verdicts(row, entries):
    return [f"{goal.name}: {verdict(goal, entries)}" for goal in row.goals]


def progress(row, entries):
    lines = [f"  {name:22}{spread(e, row.unit):32}{cost(e)}" for name, e in entries.items()]
    return "\n".join([*lines, "  " + "; ".join(verdicts(row, entries))])


def table(header, lines):
    if not lines:
        return ""
    rows = [header, ["---"] * len(header), *lines]
    return "\n".join("| " + " | ".join(cell.replace("|", "/") for cell in r) + " |" for r in rows)


def goal_table(rows, results):
    """For each goal, the ratio and then gradtable's own time."""
    goals = list(dict.fromkeys(goal.name for row in rows for goal in row.goals))
    lines = []
    for row in rows:
        entries, cells = results[row.name], {}
        for goal in row.goals:
            timed = "samples" in entries.get(goal.ours, {})
            time = f"<br>{quantity(median(entries, goal.ours), 's')}" if timed else ""
            cells[goal.name] = verdict(goal, entries) + time
        lines.append([row.name, row.about, *[cells.get(name, "") for name in goals]])
    return table(["row", "what", *goals], lines)


def contestant_table(title, rows, results, cell):
    """A line for each contestant and a column for each row."""
    names = dict.fromkeys(name for row in rows for name in results[row.name])
    lines = [[name, *[cell(results[row.name].get(name, {})) for row in rows]] for name in names]
    return table([title, *[row.name for row in rows]], lines)


def peak_table(rows, results):
    if "samples" not in results.get("peak", {}).get("numpy matmul", {}):
        return ""
    peak = 2 * PEAK_SIZE**3 / min(results["peak"]["numpy matmul"]["samples"])
    lines = [
        [row.name, *[f"{row.flops / median(entries, name) / peak:.0%}" for name in (FIT, STEP)]]
        for row, entries in [(row, results[row.name]) for row in rows if row.flops]
        if all("samples" in entries.get(name, {}) for name in (FIT, STEP))
    ]
    return table([f"share of the peak, {peak / 1e9:.0f} GFLOP/s", "fit", "per call"], lines)


def race_tables(rows, results):
    return [
        goal_table(rows, results),
        contestant_table("time", rows, results, lambda entry: spread(entry, "s")),
        contestant_table("first result, peak memory", rows, results, cost),
        peak_table(rows, results),
    ]


def other_tables(rows, results):
    lines = []
    for row in rows:
        entries = results[row.name]
        measured = [f"{name}: {spread(entry, row.unit)}" for name, entry in entries.items()]
        lines.append([row.name, row.about, *map("<br>".join, [measured, verdicts(row, entries)])])
    return [table(["row", "what", "measured", "result"], lines)]


def sweep_tables(rows, results):
    summaries = {"geometric mean": statistics.geometric_mean, "worst": min}
    ratios = {}
    for row in rows:
        for goal in row.goals:
            ratios.setdefault(goal.name, []).append(value_of(goal, results[row.name]))
    lines = []
    for name, target in SWEEP_TARGETS.items():
        # One that was not measured spoils the summary.
        values = [None if None in x else summaries[name](x) for x in ratios.values()]
        lines.append([name, *[verdict(Goal(name, lambda _, x=x: x, target), {}) for x in values]])
    return [table([f"{len(rows)} networks", *ratios], lines), goal_table(rows, results)]


SECTIONS = {
    "training": race_tables,
    "gradients": race_tables,
    "other": other_tables,
    "sweep": sweep_tables,
}


def sections(rows, results, details=False):
    """The Markdown of each section that has results: its first table, or with `details` all."""
    texts = {}
    for section, tables in SECTIONS.items():
        if measured := [row for row in rows if row.section == section and row.name in results]:
            shown = tables(measured, results)[: None if details else 1]
            texts[section] = "\n\n".join(filter(None, shown))
    return texts


def fill(page, texts):
    """Put each text between the page's `<!-- name -->` and `<!-- /name -->`."""
    for name, text in texts.items():
        before, _, after = re.split(rf"(?s)(?<=<!-- {name} -->)(.*)(?=<!-- /{name} -->)", page)
        page = f"{before}\n{text}\n{after}"
    return page


def fill_file(path, texts):
    path.write_text(fill(path.read_text("utf-8"), texts), "utf-8")


def chart(rows, results, path):
    """Each headline ratio as a bar from 1x, with a tick at its target."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    panels = {
        "fit": "Trainer.fit",
        "per call": "One training step a call",
        "jit": "ag.jit gradient",
    }
    figure = Figure((10, 3), layout="constrained")
    for axes, (name, title) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        bars = [
            (row.name, ratio, goal.target)
            for row in rows
            for goal in row.goals
            if row.section != "sweep" and goal.name == name
            if (ratio := value_of(goal, results.get(row.name, {})))
        ]
        for label, ratio, target in bars:
            axes.barh(label, ratio - 1, 0.6, 1, color="#2b7bba" if ratio >= target else "#e08a3c")
            axes.plot(target, label, "k|", markersize=18)
            place = {"xytext": (5, 0), "textcoords": "offset points", "va": "center"}
            axes.annotate(quantity(ratio, "x"), (max(ratio, target), label), **place)
        ends = [1, *[end for _, *pair in bars for end in pair]]
        low, high = min(ends) / 1.1, max(ends)
        axes.set(title=title, xscale="log", xlim=(low, high * (high / low) ** 0.35))
        axes.xaxis.set_major_locator(LogLocator(subs=[1, 2, 5] if high / low < 30 else [1]))
        axes.axvline(1, color="grey", linewidth=1)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(which="minor", labelbottom=False)
        axes.spines[["top", "right"]].set_visible(False)
        axes.invert_yaxis()
    caption = f"The fastest peer's time over {OURS}'s. A tick marks the target; orange misses it."
    figure.supxlabel(caption, fontsize="medium")
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=130)
