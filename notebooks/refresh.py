"""Run the notebooks and store their outputs."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import nbformat
from nbclient import NotebookClient


def refreshed(path):
    notebook = nbformat.read(path, as_version=4)
    with TemporaryDirectory() as folder:
        client = NotebookClient(notebook, timeout=900, record_timing=False, coalesce_streams=True)
        client.execute(cwd=folder)
    for cell in notebook.cells:
        if cell.cell_type == "code":  # progress bars and warnings name this machine's paths
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    return notebook


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="by default, all")
    parser.add_argument("--check", action="store_true", help="run them, but store nothing")
    options = parser.parse_args()
    for path in options.paths or sorted(Path(__file__).parent.glob("*.ipynb")):
        started, notebook = perf_counter(), refreshed(path)
        if not options.check:
            nbformat.write(notebook, path)
        print(f"{path.name}: {perf_counter() - started:.0f} s", flush=True)
