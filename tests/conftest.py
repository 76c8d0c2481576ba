import os
import zlib

# A fault inside sot must fail a test, not fall back to the right answer.
os.environ["SOT_STRICT"] = "1"
os.environ.setdefault("SOT_CACHE_DIR", "")
# What is captured must not depend on the machine's load. The policy's own tests turn this on, with a clock of theirs.
os.environ.setdefault("SOT_ADAPTIVE", "0")
# Without cached bytecode, each test that starts a process would compile sot again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_addoption(parser):
    parser.addoption(
        "--share",
        metavar="K/N",
        type=share,
        help="run the Kth of N shares of the tests, which a hash of their names divides; SOT_TEST_ALL=1 runs them all",
    )


def share(text):
    number, count = map(int, text.split("/"))
    if not 1 <= number <= count:
        raise ValueError(text)
    return number, count


def pytest_collection_modifyitems(config, items):
    if config.getoption("share") and os.environ.get("SOT_TEST_ALL") != "1":
        number, count = config.getoption("share")
        others = {item for item in items if zlib.crc32(item.nodeid.encode()) % count != number - 1}
        config.hook.pytest_deselected(items=[*others])
        items[:] = [item for item in items if item not in others]
