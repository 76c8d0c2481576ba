"""`python -m sot`: runs a script or a module, and compiles its hot loops and functions."""

from sot import _startup

if __name__ == "__main__":
    with _startup.importing_apart() as imported:
        from sot.runtime.script.command import main

    main(imported)
