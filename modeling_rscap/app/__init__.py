"""The commands and the pages that they write."""
