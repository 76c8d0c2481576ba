"""Runs a script or a notebook's cell, which has no function to decorate.

Its code starts in the *baseline*: plain, with a counter in each loop. Only a loop or a function that turns out to be
hot goes to the compiler, which is not even imported until then.
"""
