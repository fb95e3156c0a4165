"""Timing calls, and writing tables into the manual."""

import multiprocessing
import re
import statistics
import time
from pathlib import Path

PAGES = Path(__file__).resolve().parents[1] / "docs"


def timed(call, seconds=1.0):
    """Return the median seconds of warm calls, repeated for about ``seconds``, and a result.

    A first call that takes longer than 5 s is its own measurement.
    """
    begin = time.perf_counter()
    result = call()
    first = time.perf_counter() - begin
    if first > 5:
        return first, result
    times = []
    while sum(times) < seconds:
        begin = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - begin)
    return statistics.median(times), result


def timed_apart(call, cap):
    """Return ``timed(call)`` from a forked process, or ``(cap, None)`` if a call takes longer."""
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    process = context.Process(target=lambda: writer.send(timed(call)))
    process.start()
    writer.close()
    try:
        return reader.recv() if reader.poll(cap) else (cap, None)
    finally:
        process.kill()
        process.join()


def duration(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def ratio(value):
    return f"{value:,.0f}x" if value >= 10 else f"{value:.2g}x"


def publish(name, rows):
    """Print rows (dicts with the same keys), and put them between their markers in the manual."""
    columns = list(rows[0])
    lines = [columns, ["---"] * len(columns), *([row[key] for key in columns] for row in rows)]
    table = "".join("| " + " | ".join(map(str, line)) + " |\n" for line in lines)
    print(table)
    marked = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.S)
    texts = {page: page.read_text(encoding="utf-8") for page in PAGES.rglob("*.md")}
    pages = [page for page, text in texts.items() for _ in marked.finditer(text)]
    if len(pages) != 1:
        raise LookupError(f"{PAGES} needs one pair of markers for the table {name!r}.")
    text = marked.sub(lambda m: m[1] + table + m[2], texts[pages[0]])
    pages[0].write_text(text, encoding="utf-8")
