"""What NumPy does with arrays that are more than numbers: records, dates, subclasses, and those only carried."""
