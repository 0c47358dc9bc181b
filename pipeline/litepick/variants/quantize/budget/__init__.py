"""Searches for the most accurate file within a budget of size or of download size.

1. `weights.py` lists the arrays of weights, and `storage.py` the ways to store each: int8 with more or fewer levels,
   int4, or for a table the codebooks of `codebook.py`.
2. `sensitivity.py` measures how much each array's rounding moves the outputs, on calibration rows.
3. `allocation.py` chooses one way for each array, with the least error in all that keeps the budget.
4. `fitter.py` builds that graph with `editing.py`, measures the finished file, and chooses again if it is too large.
5. `search.py` decides which files are needed. Only there do the evaluation rows count, and only as a yes or a no.
"""
