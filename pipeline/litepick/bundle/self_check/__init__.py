"""Makes a shipped file's self-check: two synthetic inputs, and the outputs that any correct runtime gives for them.

One input is not enough. A classifier often gives the same class for any noise, so a broken delegate that always gives
that class would pass. Many patterns are therefore tried. The two that are kept have outputs that differ most from each
other and are least sensitive to rounding, so that, where possible, no constant output passes both.
"""
