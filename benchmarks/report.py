"""Results as lines, and as the table and chart in docs/."""

import re
import statistics
from pathlib import Path

import altair as alt

DOCS = Path(__file__).parent.parent / "docs"
_OURS, _THEIRS = "#2a78b5", "#d9622b"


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


def _table(rows, against):
    lines = [f"| Work | {against} | Cases | Lowest | Median | Highest | Lowest case |", "|---" * 7 + "|"]
    for group, members in _groups(rows).items():
        ratios, worst = [row.ratio for row in members], min(members, key=lambda row: row.ratio)
        peers = "; ".join(dict.fromkeys(row.peer for row in members)).replace("*", r"\*")
        figures = map(times, (min(ratios), statistics.median(ratios), max(ratios)))
        lines.append("| " + " | ".join(map(str, (group, peers, len(members), *figures, worst.detail))) + " |")
    return "\n".join(lines)


def _ratios_chart(rows):
    points = [{"work": row.group, "ratio": row.ratio} for row in rows]
    x = alt.X("ratio:Q", title="Speed as a multiple of the fastest peer's").scale(type="log")
    dots = (
        alt.Chart(alt.Data(values=points))
        .mark_circle(size=45, opacity=0.6)
        .encode(
            x=x.axis(values=[0.1, 0.5, 1, 2, 5, 10, 100, 1000], format="~g"),
            y=alt.Y("work:N", sort=None, title=None).axis(labelLimit=400),
            color=alt.when(alt.datum.ratio >= 1).then(alt.value(_OURS)).otherwise(alt.value(_THEIRS)),
        )
    )
    return (dots + alt.Chart(alt.Data(values=[{}])).mark_rule().encode(x=alt.datum(1))).properties(width=520)


def _growth_chart(rows):
    """Time against rows, for the cases whose detail is a number of rows."""
    charts = []
    for group, members in _groups(row for row in rows if re.fullmatch(r"[\d,]+ rows", row.detail)).items():
        peer = " or ".join(dict.fromkeys(row.peer for row in members))
        points = [
            {"rows": int(row.detail.split()[0].replace(",", "")), "seconds": seconds, "tool": tool}
            for row in members
            for tool, seconds in (("proxsql", row.seconds), (peer, row.peer_seconds))
        ]
        colours = alt.Color("tool:N", title=None).scale(domain=["proxsql", peer], range=[_OURS, _THEIRS])
        lines = alt.Chart(alt.Data(values=points), title=group, width=260, height=190).mark_line(point=True)
        x, y = (axis(f"{name}:Q").scale(type="log") for axis, name in ((alt.X, "rows"), (alt.Y, "seconds")))
        charts += [lines.encode(x.axis(format="~s", values=[1e4, 1e5, 1e6]), y, colours.legend(orient="bottom"))] * (
            len(members) > 2
        )
    return alt.concat(*charts, columns=2).resolve_scale(color="independent")


def write_docs(rows):
    page = DOCS / "benchmarks.md"
    own = [row for row in rows if row.peer.startswith("proxsql")]
    rows, text = [row for row in rows if row not in own], page.read_text()
    for name, table in (("peers", _table(rows, "Fastest peer")), ("itself", _table(own, "Against"))):
        before, _, rest = text.partition(f"<!-- {name} -->")
        text = f"{before}<!-- {name} -->\n{table}\n{rest[rest.index('<!-- end of table -->') :]}"
    page.write_text(text)
    _ratios_chart(rows).save(DOCS / "images/benchmarks.png", scale_factor=1.3)
    _growth_chart(rows).save(DOCS / "images/growth.png", scale_factor=1.3)
