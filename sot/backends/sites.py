"""Call sites: frames that carry the user's file, line, function name and globals."""

from sot.ops.frames import call_from

__all__ = ["call_from"]
