"""From a run to a bundle, with every graph checked against PyTorch."""
