"""Reading a user's table, in one place."""
