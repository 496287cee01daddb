"""The colours of agents, so that each keeps one colour in every widget, plot and page."""

# Middle tones, so that each stands out on a light theme and on a dark one.
AGENT_COLOURS = ("#2f7ed8", "#d9730d", "#1a9a6c", "#a05fd3", "#d6517d", "#1695aa", "#9a8a12", "#a8715a")
HUMAN_COLOUR = "#7d8590"


def agent_colour(index: int) -> str:
    """The colour of the agent at ``index`` in the team file, as ``#rrggbb``."""
    return AGENT_COLOURS[index % len(AGENT_COLOURS)]
