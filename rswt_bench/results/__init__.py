"""Results: the stored scores of one detector on one benchmark, and the tables that rank them."""
