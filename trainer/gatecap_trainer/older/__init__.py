"""What opens the runs and recipes of the retired methods, `consensus` and `naming`."""
