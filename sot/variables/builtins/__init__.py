"""Handlers for built-in functions, operators and methods. Importing a module registers its handlers."""
