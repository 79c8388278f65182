"""A table's columns in their roles: ids, partition keys, labels and conditions."""
