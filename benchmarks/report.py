"""Results as lines, and as the table and chart in docs/."""

import re
import statistics
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def times(ratio):
    return f"{ratio:.0f}×" if ratio >= 10 else f"{ratio:.1f}×" if ratio >= 1 else f"{ratio:.2f}×"


def line(row):
    mark = " " if row.ratio >= row.target else "!"
    timing = f"{row.seconds * 1e3:.1f} ms; {row.peer} {row.peer_seconds * 1e3:.1f} ms"
    return f"{mark}{times(row.ratio):>7} of {row.target:<3.3g} {row.group}: {row.detail} ({timing})"


def _groups(rows):
    groups = {}
    for row in rows:
        groups.setdefault(row.group, []).append(row)
    return groups


def _table(rows):
    lines = [
        "| Work | Fastest peer | Cases | Goal | Lowest | Median | Highest | Below goal | Lowest case |",
        "|---" * 9 + "|",
    ]
    for group, members in _groups(rows).items():
        ratios, worst = [row.ratio for row in members], min(members, key=lambda row: row.ratio)
        peers = ", ".join(dict.fromkeys(row.peer for row in members)).replace("*", r"\*")
        figures = map(times, (worst.target, min(ratios), statistics.median(ratios), max(ratios)))
        below = sum(row.ratio < row.target for row in members)
        lines.append("| " + " | ".join(map(str, (group, peers, len(members), *figures, below, worst.detail))) + " |")
    return "\n".join(lines)


def _chart(rows):
    import altair as alt

    points = [
        {
            "work": row.group,
            "ratio": row.ratio,
            "goal": row.target,
            "result": "meets its goal" if row.ratio >= row.target else "below its goal",
        }
        for row in rows
    ]
    x = (
        alt.X("ratio:Q", title="Speed as a multiple of the fastest peer's")
        .scale(type="log")
        .axis(values=[0.1, 0.5, 1, 2, 5, 10, 100, 1000], format="~g")
    )
    base = alt.Chart(alt.Data(values=points)).encode(y=alt.Y("work:N", sort=None, title=None).axis(labelLimit=400))
    colours = (
        alt.Color("result:N", title=None)
        .scale(domain=["meets its goal", "below its goal"], range=["#2a78b5", "#d9622b"])
        .legend(orient="top")
    )
    goals = base.mark_tick(color="black", thickness=2).encode(x="goal:Q")
    return (base.mark_circle(size=45, opacity=0.6).encode(x=x, color=colours) + goals).properties(width=520)


def write_docs(rows):
    page = DOCS / "benchmarks.md"
    table = f"<!-- table -->\n{_table(rows)}\n<!-- end of table -->"
    page.write_text(re.sub(r"(?s)<!-- table -->.*<!-- end of table -->", lambda _: table, page.read_text()))
    _chart(rows).save(DOCS / "images/benchmarks.png", scale_factor=1.3)
