"""Ways to turn interaction into rows of the dataset."""
