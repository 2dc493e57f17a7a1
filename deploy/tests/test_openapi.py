"""Schemathesis makes requests from /openapi.json, valid and not, and checks that the replies fit it."""

import os
import subprocess
import sys

from support import EXAMPLE, PATIENCE, TOKEN, planedb, serving

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth"


def test_every_route_keeps_to_its_description(tmp_path):
    planedb("ingest", EXAMPLE, "--data", tmp_path / "data")
    examples = "500" if os.environ.get("PLANEDB_SOAK") else "25"
    with serving(tmp_path, PLANEDB_ADMIN_TOKEN=TOKEN) as address:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"http://{address}/openapi.json", "--seed", "1"]
        options = ["--checks", CHECKS, "--max-examples", examples, "--header", f"Authorization: Bearer {TOKEN}"]
        done = subprocess.run(
            [*command, *options], cwd=tmp_path, env={}, capture_output=True, text=True, timeout=PATIENCE
        )
    assert done.returncode == 0, done.stdout + done.stderr
