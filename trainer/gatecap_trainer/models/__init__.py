"""The pretrained image and text encoders."""
