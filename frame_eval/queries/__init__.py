"""What each method asks of the sweep, and the table that it makes of the answer."""
