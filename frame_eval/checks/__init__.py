"""What the data must be like. Each rule stands once: what to measure, and what to say."""
