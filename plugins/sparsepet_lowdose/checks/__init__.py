"""QA of a delivered image, from the scan that it was made from. Nothing here needs a standard-dose scan."""
