"""The study of Madhyastha et al. It is the only part of gatecap that trains on pairs."""
