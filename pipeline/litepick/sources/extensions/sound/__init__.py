"""The steps from a waveform to the features that a sound model takes, as each library computes them."""
