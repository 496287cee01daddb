"""The one step that a single agent and a team member share."""
