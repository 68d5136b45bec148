"""The least that a training method can be, with a section, labels and graphs of its own."""
