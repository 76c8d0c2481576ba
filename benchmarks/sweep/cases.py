"""One case of the sweep, and the file of results from which a sweep resumes."""

import dataclasses
import json
from pathlib import Path
from typing import NamedTuple

from benchmarks.sweep.inputs import Variant
from benchmarks.sweep.measuring import Measurement


class Case(NamedTuple):
    group: str
    source: str
    variant: Variant


def read_record(path: Path) -> dict[Case, Measurement]:
    """The last measurement of each case in the file, which need not exist yet."""
    rows = map(json.loads, path.read_text().splitlines() if path.exists() else ())
    return {Case(row["group"], row["source"], Variant(**row["variant"])): Measurement(**row["found"]) for row in rows}


def add_to_record(path: Path, case: Case, found: Measurement) -> None:
    row = case._asdict() | {"variant": dataclasses.asdict(case.variant), "found": dataclasses.asdict(found)}
    with path.open("a") as file:
        print(json.dumps(row), file=file)
