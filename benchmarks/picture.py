"""Draw the docs' table of Lloyd's iteration as bars."""

import re

import matplotlib.pyplot as plt
import numpy as np

from benchmarks.harness import DOCS

COLORS = "#0072B2", "#E69F00", "#009E73"

page = (DOCS / "benchmarks" / "kmeans.md").read_text("utf-8")
table = page.split("<!-- lloyd -->\n\n")[1].split("\n\n")[0]
heading, _, *rows = (re.split(r"\s*\|\s*", line)[1:-1] for line in table.splitlines())
_, axes = plt.subplots(1, 2, figsize=(10, 3.6), sharey=True, layout="constrained")
for ax, own in zip(axes, (rows[::2], rows[1::2]), strict=True):
    for i, (peer, color) in enumerate(zip(heading[3:], COLORS, strict=True)):
        ratios = np.array([row[3 + i].split()[0].replace("–", "nan") for row in own], float)
        ax.bar(np.arange(len(own)) + (i - 1) / 4, ratios - 1, 1 / 4, 1, color=color, label=peer)
    ax.axhline(1, color="black", linewidth=0.8)
    ax.set(yscale="log", title=f"threads: {own[0][1]}", ylim=(0.2, 16))
    ax.set_xticks(range(len(own)), [row[0].split(",")[0] for row in own], rotation=20)
    ax.set_yticks([0.25, 0.5, 1, 2, 4, 8, 16], ["¼", "½", "1", "2", "4", "8", "16"])
    ax.minorticks_off()
axes[0].set_ylabel("the peer's time ÷ ours")
axes[1].legend()
plt.savefig(DOCS / "images" / "lloyd.png")
