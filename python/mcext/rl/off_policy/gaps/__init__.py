"""Where an action that a log shows was not on offer."""
