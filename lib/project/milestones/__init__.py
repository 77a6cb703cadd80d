"""One file for each milestone. Its `check` raises `Mistake`, or says what it measured."""
