"""What a model learns from: sentences, photos and labels."""
