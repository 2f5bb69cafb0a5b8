"""The numerical part of learning. It takes and returns arrays, and knows nothing of names, values or SQL."""
