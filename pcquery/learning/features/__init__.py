"""Which features to try, and their integer codes."""
