"""What the compose file and the Dockerfile say."""

import json
import re
import shutil
import subprocess

from support import PATIENCE, ROOT

DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
IMAGE = DOCKERFILE.rpartition("\nFROM ")[2]
IMAGE_ENV = dict(re.findall(r"^ENV (\w+)=(.*)", IMAGE, re.MULTILINE))


def instruction(name):
    return re.search(rf"^{name} (.*)", IMAGE, re.MULTILINE)[1]


def configured(*options):
    """The services as Compose understands them. It must accept the file with no warning."""
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    command = [*compose, "--file", ROOT / "docker-compose.yml", *options, "config", "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]
