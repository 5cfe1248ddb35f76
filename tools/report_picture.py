"""Remake docs/images/report.png, the top of the penguins' report. It needs Chromium on the PATH."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from clustering import IHSK, report

ROOT = Path(__file__).parent.parent
PICTURE = ROOT / "docs" / "images" / "report.png"
# Pixels, down to the end of the clusters' cards.
WIDTH, HEIGHT = 1_200, 1_300
FLAGS = [
    *("--headless", "--disable-gpu", "--hide-scrollbars", "--no-first-run"),
    *("--disable-quic", "--disable-background-networking", "--disable-component-update"),
    *("--disable-sync", f"--window-size={WIDTH},{HEIGHT}", f"--screenshot={PICTURE}"),
]
if hasattr(os, "geteuid") and os.geteuid() == 0:
    FLAGS.append("--no-sandbox")  # Chromium does not start as root without it.

browser = shutil.which("chromium") or sys.exit("Install Chromium, and put it on the PATH.")
table = pd.read_csv(ROOT / "examples" / "penguins.csv")
model = IHSK(3, random_state=0).fit(table.drop(columns="species"))
with TemporaryDirectory() as folder:
    page = report(model, table, title="Palmer penguins").save(Path(folder, "report.html"))
    command = [browser, *FLAGS, f"--user-data-dir={Path(folder, 'browser')}", page.as_uri()]
    subprocess.run(command, check=True, capture_output=True)
print(PICTURE)
