"""What each method asks for: its columns as terms, the shape of its rows, and its needs."""
