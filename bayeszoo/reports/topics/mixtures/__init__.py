"""What a report says of a mixture."""
