"""What runs in the learner's process. It is copied out of `lib`, and imports nothing from it."""
