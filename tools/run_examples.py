"""Run the examples in a Jupyter kernel, into build/examples. `--pictures` updates the docs' too."""

import base64
import sys
from pathlib import Path

import jupytext
import nbformat
from nbclient import NotebookClient
from nbconvert import HTMLExporter

ROOT = Path(__file__).parent.parent
OUTPUT = ROOT / "build" / "examples"

OUTPUT.mkdir(parents=True, exist_ok=True)
for script in sorted((ROOT / "examples").glob("*.py")):
    print(script.name, flush=True)
    notebook = NotebookClient(jupytext.read(script), kernel_name="python3").execute()
    nbformat.write(notebook, OUTPUT / f"{script.stem}.ipynb")
    html, _ = HTMLExporter().from_notebook_node(notebook)
    (OUTPUT / f"{script.stem}.html").write_text(html, "utf-8")
    if "--pictures" in sys.argv:
        shown = (out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", []))
        for i, data in enumerate((data for data in shown if "image/png" in data), 1):
            picture = ROOT / "docs" / "images" / f"{script.stem}_{i}.png"
            picture.write_bytes(base64.b64decode(data["image/png"]))
