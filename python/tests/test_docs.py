import re
import runpy

import feedmill
from support import REPOSITORY


def test_the_page_of_operators_shows_todays_catalogue():
    writer = runpy.run_path(REPOSITORY / "python/write_operator_docs.py")
    assert writer["PAGE"].read_text(encoding="utf-8") == writer["page"](), "run `make stubs`"


def test_the_pipelines_in_the_manual_run(data):
    page = (REPOSITORY / "docs/pipelines.md").read_text(encoding="utf-8")
    examples = re.findall(r"```json\n(.*?)```", page, re.DOTALL)
    assert len(examples) == 4
    for example in examples:
        with feedmill.Loader(feedmill.Pipeline.parse(example), data, 2, prefetch=2) as loader:
            assert len(next(iter(loader))[0]) == 2
