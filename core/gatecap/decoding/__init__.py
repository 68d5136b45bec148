"""The search for a caption, and the rules that it keeps."""
