"""Prints the Markdown tables of a file that matrix.py wrote, and draws its chart beside it.

python bench/report.py results.json
"""

import argparse
import json
import math
from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path

from harness import Result
from rows import TARGETS, Target

Rows = dict[str, Result]
RATE = "samples_per_second"
ENGINE_STEPS = ["read", "parse", "stage", "device"]
LABELS, BARS, FIGURES, LINE = 250, 360, 260, 22


def best_peer(row: Result, rows: Rows) -> Result | None:
    peers = [rows[name] for name in row["peers"] if RATE in rows.get(name, {})]
    return max(peers, key=lambda peer: peer[RATE], default=None)


def table(head: list[str], lines: Iterable[list[str]]) -> str:
    def cells(line: list[str]) -> str:
        return "| " + " | ".join(" ".join(cell.replace("|", "\\|").split()) for cell in line) + " |\n"

    return cells(head) + "|---" * len(head) + "|\n" + "".join(map(cells, lines))


def figures(name: str, row: Result, rows: Rows) -> list[str]:
    def shown(*keys: str, scale: float = 1, digits: int = 1) -> str:
        values = [row[key] for key in keys if row.get(key)]
        return f"{sum(values) * scale:,.{digits}f}" if values else "–"

    peer = best_peer(row, rows)
    return [
        f"`{name}`",
        row["title"] if row["peers"] else f"↳ {row['who']}" if "." in name else row["who"],
        shown(RATE, digits=0),
        f"**{row[RATE] / peer[RATE]:.2f}×** {peer['who']}" if peer else "",
        shown("cores"),
        shown("client_bytes", "worker_bytes", "coordinator_bytes", scale=2**-30),
        shown("gpu_bytes", scale=2**-30),
        shown("first_batch_seconds", scale=1e3, digits=0),
        shown("p99_wait_seconds", scale=1e3),
    ]


def verdict(target: Target, rows: Rows) -> list[str]:
    row = rows[target.row]
    other = best_peer(row, rows) if target.over == "peer" else rows.get(target.over or "")
    divisor = (other or {}).get(target.key) if target.over else 1
    goal = f"{'≤' if target.is_ceiling else '≥'} {target.bound:g}"
    if target.key not in row or not divisor:
        return [target.title, goal, "–", "not measured"]
    value = row[target.key] / divisor
    is_met = value <= target.bound if target.is_ceiling else value >= target.bound
    return [target.title, goal, f"{value:.3g}", "met" if is_met else "**missed**"]


def stages(name: str, row: Result) -> list[str]:
    def listed(times: Iterable[tuple[str, float]], digits: int) -> str:
        return ", ".join(f"{stage} {time:,.{digits}f}" for stage, time in times)

    times = row["microseconds_per_image"]
    kernels = [(stage.removeprefix("device: "), time) for stage, time in times.items() if "device: " in stage]
    return [
        f"`{name}`",
        *(f"{times.get(step, 0):,.1f}" for step in ENGINE_STEPS),
        listed(sorted(kernels, key=lambda kernel: -kernel[1]), 1),
        f"{row['images_per_submission']:,.0f}",
        listed(row["milliseconds_per_order"].items(), 2),
    ]


def markdown(results: Result) -> str:
    rows: Rows = results["rows"]
    head = [
        "Row",
        "What",
        "Images/s",
        "Over the best peer",
        "Cores",
        "Host GiB",
        "GPU GiB",
        "First batch, ms",
    ]
    measured = [figures(name, row, rows) for name, row in rows.items() if RATE in row]
    targets = [verdict(target, rows) for target in TARGETS if target.row in rows]
    missing = [[f"`{name}`", row["error"][:300]] for name, row in rows.items() if "error" in row]
    profiles = [stages(name, row) for name, row in rows.items() if "microseconds_per_image" in row]
    steps = [f"{step.capitalize()}, µs/image" for step in ENGINE_STEPS]
    tables = [
        ([*head, "99% of waits, ms"], measured),
        (["Target", "Goal", "Measured", "Verdict"], targets),
        (["Row", *steps, "Of the device's", "Images per submission", "An order, ms"], profiles),
        (["Row", "Why it has no figures"], missing),
    ]
    return "\n".join(table(head, lines) for head, lines in tables if lines)


def chart(results: Result) -> str:
    """A bar for each of our rows, from its best peer's rate to its own, on a logarithmic axis."""
    rows: Rows = results["rows"]
    pairs = [(row, peer) for row in rows.values() if RATE in row and (peer := best_peer(row, rows))]
    powers = [math.log2(row[RATE] / peer[RATE]) for row, peer in pairs]
    low, high = math.floor(min([0, *powers])), math.ceil(max([1, *powers]))
    width, height = LABELS + BARS + FIGURES, LINE * (len(pairs) + 3)

    def across(power: float) -> float:
        return round(LABELS + BARS * (power - low) / (high - low), 1)

    def text(x: float, line: float, content: str, anchor: str = "start") -> str:
        return f'<text x="{x}" y="{line * LINE}" text-anchor="{anchor}">{escape(content)}</text>'

    def parts() -> Iterator[str]:
        yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"'
        yield ' font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="white"/>'
        yield text(width / 2, 1, f"Feedmill's rate over its fastest peer's: {results['machine']}", "middle")
        for tick in range(low, high + 1):
            colour = "#ddd" if tick else "#333"
            yield f'<path d="M{across(tick)} {1.5 * LINE}V{height - LINE}" stroke="{colour}"/>'
            yield text(
                across(tick), len(pairs) + 2.7, f"{2**tick}×" if tick >= 0 else f"1/{2**-tick}", "middle"
            )
        for line, (power, (row, peer)) in enumerate(zip(powers, pairs, strict=True), 2):
            colour = "#2a6fb0" if power >= 0 else "#c8562d"
            bar = f"M{across(0)} {(line + 0.2) * LINE:.1f}H{across(power)}"
            yield f'<path d="{bar}" stroke="{colour}" stroke-width="14"/>'
            yield text(LABELS - 10, line + 0.4, row["title"], "end")
            yield text(LABELS + BARS + 10, line + 0.4, f"{2**power:.2f}× {peer['who']}, {row[RATE]:,.0f}/s")
        yield "</svg>\n"

    return "\n".join(parts())


def report(path: Path) -> None:
    results = json.loads(path.read_text(encoding="utf-8"))
    path.with_suffix(".svg").write_text(chart(results), encoding="utf-8")
    print(markdown(results), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    report(parser.parse_args().results)
