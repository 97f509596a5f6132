"""What a report, a table and a paragraph of methods say of several responses together."""
