"""The method of the default model, which plans a caption and then writes it."""
