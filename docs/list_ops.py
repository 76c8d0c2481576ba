"""Rewrites the lists in docs/ops.md from the declarations: `python docs/list_ops.py`."""

import re
import textwrap
from collections.abc import Iterable
from pathlib import Path

from sot.ops import api
from sot.ops.callouts.library import REFUSALS
from sot.ops.registry import SPELLINGS

PAGE = Path(__file__).with_name("ops.md")
_PREFIXES = {"numpy.": "np.", "ndarray.": "x.", "builtins.": "", "generic.__new__": "np.float32"}


def _item(heading: str, names: Iterable[str]) -> str:
    shown = {re.sub("^(?:" + "|".join(map(re.escape, _PREFIXES)) + ")", lambda m: _PREFIXES[m[0]], n) for n in names}
    return textwrap.fill(
        f"- {heading}: {', '.join(f'`{name}`' for name in sorted(shown))}", 120, subsequent_indent="  "
    )


def lists() -> dict[str, list[str]]:
    built = [
        _item(
            f"**{topic.__name__.rpartition('.')[2].capitalize()}**",
            [name for name, spelling in SPELLINGS.items() if spelling.rule.__module__ == topic.__name__],
        )
        for topic in api.TOPICS
    ]
    return {"built": built, "refused": [_item(f"It {reason}", names) for reason, names in REFUSALS.items()]}


def regenerated(page: str) -> str:
    for marker, items in lists().items():
        head, start, rest = page.partition(f"<!-- {marker} -->\n")
        page = head + start + "\n".join(items) + "\n" + rest[rest.index("<!-- end -->") :]
    return page


if __name__ == "__main__":
    PAGE.write_text(regenerated(PAGE.read_text()))
