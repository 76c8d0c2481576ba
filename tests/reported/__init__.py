"""The kinds of fault that users of other Python JITs report, one kind to a file."""

import pytest

pytest.register_assert_rewrite("tests.reported.stories")
