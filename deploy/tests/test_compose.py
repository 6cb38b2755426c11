"""The image and the Compose cluster, and the chart's queries against that cluster's Prometheus."""

import json
import os
import re
import urllib.parse
import urllib.request

import pytest
from support import DEPLOY, TOOLS, CommandFailed, Trainer, assert_unchanged, ready_workers, render, run, until

# The chart's name for the job that deploy/prometheus.yaml calls "feedmill".
JOB = "ml/feedmill"


class Compose:
    def __init__(self, images, folder):
        self.network = f"feedmill-test-{os.getpid()}_default"
        ports = dict.fromkeys(["COORDINATOR_1_PORT", "COORDINATOR_2_PORT", "PROMETHEUS_PORT"], 0)
        tags = {
            "IMAGE": images["feedmill"],
            "REDIS_IMAGE": images["redis"],
            "PROMETHEUS_IMAGE": images["prometheus"],
        }
        (folder / "env").write_text("".join(f"{name}={value}\n" for name, value in (ports | tags).items()))
        client = {"image": images["trainer"], "environment": {"DATA": "/data"}}
        trainer = {"extends": {"file": str(DEPLOY / "compose.yaml"), "service": "client"}, **client}
        (folder / "trainer.json").write_text(json.dumps({"services": {"trainer": trainer}}))
        self.command = [
            *["env", "--unset=DATA", "--unset=WORKERS", "--unset=IMAGE", TOOLS / "bin/docker-compose"],
            *[f"--project-name={self.network.removesuffix('_default')}", f"--env-file={folder}/env"],
            *[f"--file={DEPLOY}/compose.yaml", f"--file={folder}/trainer.json"],
        ]

    def __call__(self, *arguments):
        return run(*self.command, *arguments, input="")

    def trainer(self, step_seconds):
        return Trainer(*self.command, "run", "--rm", "--no-deps", "-T", "trainer", step_seconds=step_seconds)

    def workers(self):
        return ready_workers(self("exec", "coordinator-1", "feedmill", "status", "--json"))

    def containers(self):
        """The workers' containers by their addresses."""
        found = json.loads(run("docker", "inspect", *self("ps", "--quiet", "worker").split()))
        return {
            each["NetworkSettings"]["Networks"][self.network]["IPAddress"] + ":7700": each["Id"]
            for each in found
        }

    def busiest_worker(self, trainer):
        before = self.workers()
        trainer.take()
        after = self.workers()
        return self.containers()[max(after, key=lambda address: after[address] - before.get(address, 0))]

    def prometheus(self, path, **parameters):
        address = self("port", "prometheus", 9090).strip()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}") as answer:
            return json.load(answer)["data"]

    def query(self, query):
        found = self.prometheus("query", query=query.replace(JOB, "feedmill"))["result"]
        return [float(each["value"][1]) for each in found]

    def alerts(self):
        return {alert["labels"]["alertname"] for alert in self.prometheus("alerts")["alerts"]}


@pytest.fixture
def compose(images, tmp_path, request):
    compose = Compose(images, tmp_path)
    try:
        compose("up", "--detach", "--no-build")
        until(lambda: len(compose.workers()) == 3, "three workers")
        yield compose
    finally:
        print(compose("logs", "--tail=10") if request.session.testsfailed else "")
        compose("--profile=client", "down", "--volumes", "--remove-orphans", "--timeout=1")


@pytest.fixture(scope="module")
def chart():
    return render(
        monitoring={"serviceMonitor": True, "alerts": True, "dashboard": True},
        autoscaling={"enabled": True, "prometheusUrl": "http://prometheus:9090"},
    )


def test_image_computes_without_root_and_has_the_drivers(images):
    inside = ["docker", "run", "--rm", "--network=none", "--read-only"]
    assert run(*inside, images["feedmill"], "doctor").count(": passed") == 2
    shell = [*inside, "--entrypoint=sh", images["feedmill"], "-ec"]
    assert run(*shell, "id -u") == "10001\n"
    libraries = run(*shell, "cd /usr/lib/*-linux-gnu; ldd libvulkan_radeon.so libEGL.so.1 libXext.so.6")
    assert "not found" not in libraries
    print(int(run("docker", "inspect", "--format={{.Size}}", images["feedmill"])) // 10**6, "MB")


def test_worker_names_the_group_that_it_lacks(images):
    as_user = "setpriv --reuid=10001 --regid=10001 --clear-groups"
    script = f"install -D -m 660 -g 993 /dev/null /dev/dri/renderD128; {as_user} feedmill demo --require-gpu"
    with pytest.raises(CommandFailed, match="may not open /dev/dri/renderD128; join group 993"):
        run(
            "docker",
            "run",
            "--rm",
            "--network=none",
            "--user=0",
            "--entrypoint=sh",
            images["feedmill"],
            "-ec",
            script,
        )


def test_tensors_are_unchanged_when_a_worker_is_killed_and_another_cut_off(compose, images):
    with pytest.raises(CommandFailed, match="needs a token"):
        compose("exec", "worker", "env", "--unset=FEEDMILL_TOKEN_FILE", "feedmill", "status")
    compose("exec", "worker", "touch", "/tmp/file", "/var/cache/feedmill/file")
    client = ["run", "--rm", "--no-deps", "client"]
    assert "8 samples" in compose(*client, "run", "examples/imagenet-train.json", "--data", "/data")
    with compose.trainer(step_seconds=0.1) as trainer:
        trainer.take()
        run("docker", "kill", compose.busiest_worker(trainer))
        cut_off = compose.busiest_worker(trainer)
        run("docker", "network", "disconnect", compose.network, cut_off)
        until(lambda: len(compose.workers()) == 1, "both to be missed")
        trainer.take()
        (retries,) = until(lambda: compose.query("sum(feedmill_retries_total) > 0"), "retries to be counted")

        run("docker", "network", "connect", compose.network, cut_off)
        until(lambda: len(compose.workers()) == 2, "the worker to return")
        compose("kill", "coordinator-1")
        trainer.take()
    print(f"{retries:.0f} batches were assigned again")
    assert_unchanged(trainer.digests, images)


def test_queries_have_answers_and_the_scaler_follows_demand(compose, chart):
    scaler = chart["ScaledObject", "feedmill-worker"]["spec"]["triggers"][0]["metadata"]
    threshold = float(scaler["threshold"])

    def demand_when(is_reached, what):
        (value,) = until(lambda: list(filter(is_reached, compose.query(scaler["query"]))), what)
        print(f"{what}: the scaler's value is {value:.2f}")
        return value

    compose("scale", "--no-deps", "worker=1")
    (worker,) = compose.containers().values()
    with compose.trainer(step_seconds=0.5) as trainer:
        trainer.take(60)
        demand_when(lambda value: 0 < value < threshold / 2, "fed")

        (dashboard,) = chart["ConfigMap", "feedmill-dashboard"]["data"].values()
        queries = [target["expr"] for panel in json.loads(dashboard)["panels"] for target in panel["targets"]]
        for query in queries:
            values = compose.query(query.replace("$job", JOB).replace("$__rate_interval", "1m"))
            assert values and all(0 <= value < float("inf") for value in values), query
        rules = chart["PrometheusRule", "feedmill-alerts"]["spec"]["groups"][0]["rules"]
        for rule in rules:
            compose.query(rule["expr"])
            # A misspelt name or label would only keep an alert silent.
            for selector in re.findall(r"\w+\{.*?\}", rule["expr"]):
                assert compose.query(selector), selector
        assert [rule["health"] for rule in compose.prometheus("rules")["groups"][0]["rules"]] == ["ok"] * len(
            rules
        )
        print(f"{len(queries)} queries of the dashboard and {len(rules)} alerts were evaluated")
        assert compose.alerts() <= {"FeedmillTrainersStarve", "FeedmillBatchesRetried"}, (
            "only a slow start may show"
        )

        run("docker", "update", "--cpu-quota=10000", worker)
        trainer.pace(0.001)
        demand_when(lambda value: value > 3 * threshold, "starving")
        until(lambda: "FeedmillTrainersStarve" in compose.alerts(), "the alert")

        run("docker", "update", "--cpu-quota=-1", worker)
        trainer.pace(0.5)
        demand_when(lambda value: value < threshold / 2, "fed again")

        compose("stop", "worker")
        demand_when(lambda value: value > threshold, "without workers")
        until(lambda: "FeedmillNoWorker" in compose.alerts(), "the alert")
    compose("stop", "redis")
    until(lambda: "FeedmillRedisDown" in compose.alerts(), "the alert")
    compose("stop", "coordinator-1", "coordinator-2")
    until(lambda: "FeedmillNoCoordinator" in compose.alerts(), "the alert")
