"""A run's database: its plan, responses and labels. Also the labels of a file that is being scored."""
