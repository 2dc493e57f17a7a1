"""The compose file's profile `cluster`, as far as it can be tried with no Docker engine."""

import json
import os
import time
import uuid
from contextlib import ExitStack
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import pytest
from compose import IMAGE, IMAGE_ENV, configured, instruction
from support import EXAMPLE, PATIENCE, listening, planedb

NODES = ["node-1", "node-2"]


def option(service, name):
    return service["command"][service["command"].index(name) + 1]


def fetch(address, path, body=None):
    with build_opener(ProxyHandler({})).open(f"http://{address}{path}", body, PATIENCE) as reply:
        return reply.read().decode()


def query(address, sql):
    return fetch(address, "/query?format=csv", sql.encode())


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture(scope="module")
def services():
    return configured("--profile", "cluster")


@pytest.fixture(scope="module")
def s3():
    """The variables that lead to a new store on the server of `.ci/s3`."""
    if not (port := os.environ.get("PLANEDB_TEST_S3_PORT")):
        absent = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        absent("there is no S3 server: run this under .ci/s3")
    return {
        "PLANEDB_DATA": f"s3://traces/compose/{uuid.uuid4().hex}",
        "AWS_ENDPOINT": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "planedb-test",
        "AWS_SECRET_ACCESS_KEY": "planedb-test-secret",
    }


@pytest.fixture(scope="module")
def nodes(services, s3, tmp_path_factory):
    """Starts the nodes and the workers, and gives the nodes' addresses."""

    def start(stack, name, arguments):
        """Starts a service only if every address and path that it names has been moved here."""
        service, folder = services[name], tmp_path_factory.mktemp(name)
        env = IMAGE_ENV | service["environment"]
        variables = s3 | {"PLANEDB_LISTEN": "127.0.0.1:0", "PLANEDB_CACHE": str(folder / "cache")}
        assert set(env) - set(variables) == {"PLANEDB_WORKER_TOKEN"} and set(variables) <= set(env)
        assert {it for it in service["command"] if ":" in it or "/" in it} == set(arguments)
        env |= variables
        address = stack.enter_context(listening(folder, [arguments.get(it, it) for it in service["command"]], env))
        if not service.get("healthcheck", {}).get("disable"):
            _, *check, _ = json.loads(instruction("HEALTHCHECK").partition(" CMD ")[2])
            assert check[-1] == "--server"
            planedb(*check, f"http://{address}", env=env)
        return address

    worker = services["worker"]
    listen, name = option(worker, "--listen"), option(services["node-1"], "--workers")
    with ExitStack() as stack:
        # Workers need the store, and here nodes need the workers' ports. So a node runs first, only to make the store.
        with ExitStack() as first:
            start(first, "node-1", {name: "127.0.0.1:0"})
        workers = [start(stack, "worker", {listen: "127.0.0.1:0"}) for _ in range(worker["deploy"]["replicas"])]
        yield [start(stack, node, {name: ",".join(workers)}) for node in NODES]


def test_a_trace_posted_to_one_node_is_queried_through_the_other_on_two_workers(nodes):
    fetch(nodes[0], "/ingest?run=example", EXAMPLE.read_bytes())
    wait_until(lambda: query(nodes[1], "SELECT run FROM runs").split() == ["run", "example"])
    sql = "SELECT sum(dur_ns) AS ns FROM kernels"
    for node in nodes:
        wait_until(lambda node=node: "planedb_workers 2" in fetch(node, "/metrics").splitlines())
        assert "tasks=2" in query(node, f"EXPLAIN ANALYZE {sql}")
        assert query(node, sql).split() == ["ns", "4800000"]


def test_the_profile_leaves_the_other_services_alone(services):
    plain = configured()
    assert set(plain) == {"planedb", "example", "grafana"}
    assert {name: services[name] for name in plain} == plain


def test_the_names_and_keys_that_the_tests_replace_agree(services):
    root, worker = services["s3"]["environment"], services["worker"]
    env = worker["environment"]
    keys = (env["AWS_ACCESS_KEY_ID"], env["AWS_SECRET_ACCESS_KEY"])
    assert keys == (root["MINIO_ROOT_USER"], root["MINIO_ROOT_PASSWORD"])
    assert env["AWS_ENDPOINT"] == "http://s3:9000"
    alias, bucket = services["bucket"]["entrypoint"][-1].split("/")
    assert services["bucket"]["environment"] == {f"MC_HOST_{alias}": f"http://{':'.join(keys)}@s3:9000"}
    assert urlsplit(env["PLANEDB_DATA"]).netloc == bucket
    for node in NODES:
        assert services[node]["environment"] == env
        assert option(services[node], "--workers") == option(worker, "--listen").replace("0.0.0.0", "worker")


def test_each_service_waits_for_what_it_needs(services):
    def needs(name):
        return {other: it["condition"] for other, it in services[name]["depends_on"].items()}

    assert needs("bucket") == {"s3": "service_healthy"}
    assert needs("node-1") == needs("node-2") == {"bucket": "service_completed_successfully"}
    assert needs("worker") == dict.fromkeys(NODES, "service_healthy")


def test_only_the_nodes_add_ports_and_on_loopback(services):
    ports = {name: it["ports"] for name, it in services.items() if it.get("ports")}
    assert set(ports) == {"planedb", "grafana", *NODES}
    assert [it.get("host_ip") for each in ports.values() for it in each] == ["127.0.0.1"] * 4
    assert len({it["published"] for each in ports.values() for it in each}) == 4
    assert {f"0.0.0.0:{ports[node][0]['target']}" for node in NODES} == {IMAGE_ENV["PLANEDB_LISTEN"]}


def test_the_images_user_owns_the_cache():
    assert IMAGE_ENV["PLANEDB_CACHE"] in IMAGE.partition("install -d -o planedb -g planedb ")[2].splitlines()[0].split()
