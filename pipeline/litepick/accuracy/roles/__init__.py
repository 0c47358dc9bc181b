"""One module for each role that an output can have: how to recognise it, and what is measured of it."""
