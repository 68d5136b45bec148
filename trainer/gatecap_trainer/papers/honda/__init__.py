"""The method of Honda et al.: pseudo-captions that name a photo's objects."""
