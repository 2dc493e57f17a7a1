"""What can be told from the dashboard and provisioning files alone."""

import re
from urllib.parse import urlsplit

import pytest
import yaml
from grafana import BOARDS, FOLDER, load
from support import ROOT

from deploy.dashboards.render import files

each_source = pytest.mark.parametrize("source", ["http", "flight"])


def test_the_json_is_current():
    found = {str(path.relative_to(FOLDER)): path.read_text() for path in FOLDER.rglob("*.json")}
    assert found == files(), "run: python3 -m deploy.dashboards"


def test_no_dashboard_is_left_out_of_the_tests():
    assert {path.stem for path in FOLDER.rglob("*.json")} == set(BOARDS)


@each_source
def test_all_queries_name_one_provisioned_source(source):
    provisioned = yaml.safe_load((ROOT / "deploy/grafana/provisioning/datasources/planedb.yaml").read_text())
    boards = [load(source, board) for board in BOARDS]
    users = [user for board in boards for user in board["panels"] + board["templating"]["list"]]
    [used] = {(user["datasource"]["type"], user["datasource"]["uid"]) for user in users}
    assert used in [(it["type"], it["uid"]) for it in provisioned["datasources"]]


@each_source
def test_links_set_variables_that_their_dashboard_has(source):
    boards = {f"/d/{board['uid']}": board for board in (load(source, name) for name in BOARDS)}
    variables = {path: {it["name"] for it in board["templating"]["list"]} for path, board in boards.items()}
    followed = set()
    for path, board in boards.items():
        overrides = [it for panel in board["panels"] for it in panel["fieldConfig"]["overrides"]]
        links = [link for it in overrides for p in it["properties"] if p["id"] == "links" for link in p["value"]]
        for url in (urlsplit(link["url"]) for link in links):
            for part in url.query.split("&"):
                kept, clicked = re.fullmatch(
                    r"\${(\w+):queryparam}|var-(\w+)=\${__value.raw:percentencode}", part
                ).groups()
                assert (kept or clicked) in variables[url.path]
                assert clicked or kept in variables[path]
            followed.add((path.rpartition("-")[2], url.path.rpartition("-")[2]))
    assert followed >= {("runs", "run"), ("runs", "compare"), ("run", "ranks"), ("ranks", "run"), ("store", "run")}
