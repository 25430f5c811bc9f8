"""The books as people and programs read them: records, statements and the log."""
