"""Draw the docs' table of Lloyd's iteration as bars."""

import re

import matplotlib.pyplot as plt
import numpy as np

from benchmarks.harness import DOCS

COLORS = "#0072B2", "#E69F00", "#009E73"

page = (DOCS / "benchmarks" / "kmeans.md").read_text("utf-8")
table = page.split("<!-- lloyd -->\n\n")[1].split("\n\n")[0]
heading, _, *rows = (re.split(r"\s*\|\s*", line)[1:-1] for line in table.splitlines())
_, ax = plt.subplots(figsize=(8, 3.4), layout="constrained")
for i, (peer, color) in enumerate(zip(heading[2:], COLORS, strict=True)):
    ratios = np.array([row[2 + i].split()[0].replace("–", "nan") for row in rows], float)
    ax.bar(np.arange(len(rows)) + (i - 1) / 4, ratios - 1, 1 / 4, 1, color=color, label=peer)
ax.axhline(1, color="black", linewidth=0.8)
ax.set(yscale="log", ylim=(0.2, 20), ylabel="the peer's time ÷ ours")
ax.set_xticks(range(len(rows)), [row[0].split(",")[0] for row in rows])
ax.set_yticks([0.25, 0.5, 1, 2, 4, 8, 16], ["¼", "½", "1", "2", "4", "8", "16"])
ax.minorticks_off()
ax.legend()
plt.savefig(DOCS / "images" / "lloyd.png")
