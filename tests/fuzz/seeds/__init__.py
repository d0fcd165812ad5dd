"""Each module has `write(folder)`, which saves small models of one framework."""
