"""The builder of the default model, and of any other that plans a caption and then writes it."""
