"""What the gate measures of an output, with one module for each role that an output can have."""
