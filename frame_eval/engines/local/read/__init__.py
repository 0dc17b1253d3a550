"""From the columns of a frame to checked examples, as arrays."""
