"""The option that the command line and the cell magic share."""

from __future__ import annotations

import argparse
import os
from pathlib import Path


def add_report_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--report", metavar="FILE", type=_page, help="write an HTML page: where the time went, and what would gain more"
    )


def _page(text: str) -> Path:
    """It is checked now, and not after a long run. It is absolute, as the program may change its directory."""
    path = Path(text).absolute()
    if path.suffix in (".py", ".pyc", ".ipynb"):
        raise argparse.ArgumentTypeError(f"{text} would be overwritten; name the page first, such as report.html")
    if path.is_dir() or not path.parent.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"{text} cannot be written; name a file in a folder that you can write")
    return path
