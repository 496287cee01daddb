"""What nbconvert's sanitizer leaves of the core's own views. The models are scripted."""

from typing import Literal

import pandas as pd
from bs4 import BeautifulSoup
from nbconvert.filters.strings import clean_html

from augury_core import Auggie, compare
from tests.support import workspaces

ROWS = pd.DataFrame({"text": ["</code></pre><b>It broke"], "truth": ["bug"]})


def exported(subject):
    """The text that is left once the export's style sheet has hidden its class."""
    page = BeautifulSoup(clean_html(subject._repr_html_()), "html.parser")
    page.find(class_="jp-FileSize-hidden").decompose()
    return page.get_text()


def test_an_estimate_and_a_comparison_show_as_plain_text():
    agent, topic = Auggie(model=lambda request: "bug"), Literal["bug", "praise"]
    estimate = agent.estimate(ROWS, "{text}", topic)
    assert exported(estimate) == repr(estimate) and ROWS["text"][0] in exported(estimate)
    comparison = compare({"<i>plain": agent}, ROWS, "{text}", topic, gold="truth")
    assert exported(comparison).startswith(f"{comparison!r}\nIntervals are 95%.") and "<i>plain" in repr(
        comparison
    )


def test_a_diff_shows_as_a_patch_and_says_where_that_is_cut(tmp_path):
    workspaces.shell(agent := workspaces.agent_in(tmp_path), "echo hello > a.txt")
    assert exported(agent.diff()) == str(agent.diff()) and "+hello" in str(agent.diff())
    workspaces.shell(agent, "seq 5000 > b.txt")
    assert "+5000" in str(agent.diff()) and "+5000" not in exported(agent.diff())
    assert "print(diff()) gives the rest." in exported(agent.diff())
