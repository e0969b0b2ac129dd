import csv
from html.parser import HTMLParser

from main_job import HOSTILE


def test_text_stays_text_in_the_page_and_the_tables(finished):
    class Page(HTMLParser):
        tags, text = set(), []

        def handle_starttag(self, tag, attributes):
            self.tags.add(tag)
            assert all(value.startswith("data:") for name, value in attributes if name in ("src", "href"))

        def handle_data(self, data):
            self.text.append(data)

    Page().feed((finished.path / "report.html").read_text(encoding="utf-8"))
    assert "img" in Page.tags and "script" not in Page.tags and HOSTILE in Page.text
    with (finished.path / "tables" / "attempts.csv").open(encoding="utf-8", newline="") as file:
        assert next(csv.DictReader(file))["question"].startswith(f"'{HOSTILE}")
