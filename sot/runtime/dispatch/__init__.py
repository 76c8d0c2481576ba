"""Takes a call from the decorated object to a translation, and from one translation to the next."""
