"""The chart on a real Kubernetes, in a namespace with the restricted Pod Security level."""

import json
import re

import node as kubernetes
import pytest
from support import CommandFailed, Trainer, assert_unchanged, ready_workers, render, until

WORKERS = "--selector=app.kubernetes.io/component=worker"
SMALL = {"requests": {"cpu": "100m", "memory": "64Mi"}}


@pytest.fixture(scope="module")
def node(images):
    tags = [images[name] for name in ("pause", "redis", "feedmill", "trainer")]
    with kubernetes.start(images) as node:
        node.load(*tags)
        node.kubectl("create", "namespace", "ml")
        node.kubectl("label", "namespace", "ml", "pod-security.kubernetes.io/enforce=restricted")
        until(lambda: node.get("serviceaccount/default"), "the namespace's account")
        yield node


@pytest.fixture
def install(node, images, request):
    """Installs or upgrades the release with these values beside the tests' own."""
    repository, tag = images["feedmill"].split(":")

    def install(*options, worker=(), **values):
        values = {
            "image": {"repository": repository, "tag": tag},
            "coordinator": {"resources": SMALL},
            "worker": {"preset": "cpu", "resources": SMALL, **dict(worker)},
            **values,
            "redis": {"image": images["redis"], **values.get("redis", {})},
        }
        node.helm("upgrade", "--install", "feedmill", "/chart", *options, values=values)

    yield install
    print(node.kubectl("get", "pods,events", "--no-headers") if request.session.testsfailed else "")
    node.helm("uninstall", "feedmill", "--ignore-not-found")
    node.kubectl("delete", "pods", "--all", "--grace-period=1")


def named(kind, name, version="v1", **rest):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **rest}


def claim(node, name):
    """A ReadWriteMany claim of the node's folder /state/NAME."""
    node.run("install", "-d", "-m", "777", f"/state/{name}")
    shared = {"accessModes": ["ReadWriteMany"], "storageClassName": name}
    volume = {**shared, "capacity": {"storage": "1Gi"}, "hostPath": {"path": f"/state/{name}"}}
    wanted = {**shared, "resources": {"requests": {"storage": "1Gi"}}}
    node.create(
        named("PersistentVolume", name, spec=volume), named("PersistentVolumeClaim", name, spec=wanted)
    )
    return name


def workers(node):
    return ready_workers(
        node.kubectl("exec", "deploy/feedmill-coordinator", "--", "feedmill", "status", "--json")
    )


def settle(node, count):
    """Waits until the cluster's workers are that many pods, under the pods' addresses."""

    def addresses():
        pods = {f"{pod['status'].get('podIP')}:7701" for pod in node.get("pods", WORKERS)["items"]}
        return len(pods) == count and pods == set(workers(node)) and pods

    node.kubectl("rollout", "status", "deploy/feedmill-worker", "--timeout=10m")
    return until(addresses, f"{count} workers")


def assert_helm_test_passes(node):
    assert "tensors are the same" in node.helm("test", "feedmill", "--logs")


@pytest.mark.parametrize("preset", ["nvidia", "amd", "cpu"])
def test_api_server_admits_every_preset_as_restricted(node, preset):
    objects = render(
        worker={"preset": preset},
        presets={"amd": {"groups": [993]}},
        data={
            "volumes": [{"mountPath": "/data", "claim": "data"}],
            "urls": ["s3://data"],
            "existingSecret": "keys",
        },
        manifests={"storageClass": "shared"},
        monitoring={"dashboard": True},
        example={"enabled": True},
    ).values()
    node.create(*objects, options=["--dry-run=server"])

    # Only pods are checked for their security.
    specs = [each["spec"]["template"]["spec"] for each in objects if each["kind"] in ("Deployment", "Job")]
    pods = [named("Pod", f"pod-{index}", spec=spec) for index, spec in enumerate(specs)]
    node.create(
        named("ServiceAccount", "feedmill-server"),
        named("RuntimeClass", "nvidia", "node.k8s.io/v1", handler="nvidia"),
    )
    try:
        assert node.create(*pods, options=["--dry-run=server"]).count("created") == 4
        del specs[0]["securityContext"]
        with pytest.raises(CommandFailed, match="violates PodSecurity"):
            node.create(*pods, options=["--dry-run=server"])
    finally:
        node.kubectl("delete", "serviceaccount/feedmill-server", "runtimeclass/nvidia")


def test_tensors_are_unchanged_while_workers_scale_and_restart(node, install, images):
    def secrets():
        return [node.get(f"secret/feedmill-{name}")["data"] for name in ("token", "tls", "redis")]

    install("--wait")
    assert_helm_test_passes(node)
    generated = secrets()

    example = render(example={"enabled": True, "image": images["trainer"], "command": ["sleep", "infinity"]})
    (job,) = (each for (kind, _), each in example.items() if kind == "Job")
    node.create(named("Pod", "trainer", spec=job["spec"]["template"]["spec"]))
    node.kubectl("wait", "--for=condition=Ready", "pod/trainer", "--timeout=10m")
    in_pod = [*node.exec, "kubectl", "exec", "--stdin", "trainer", "--"]
    with pytest.raises(CommandFailed, match="needs a token"):
        node.kubectl("exec", "trainer", "--", "env", "--unset=FEEDMILL_TOKEN_FILE", "feedmill", "status")

    with Trainer(*in_pod, "python3", step_seconds=0.2) as trainer:
        trainer.take()
        install(worker={"replicas": 3})
        before = settle(node, 3)
        trainer.pace(0)
        until(lambda: all(workers(node).values()), "each worker to prepare a batch")
        trainer.pace(0.2)

        node.kubectl("rollout", "restart", "deploy/feedmill-worker", "deploy/feedmill-coordinator")
        node.kubectl("rollout", "status", "deploy/feedmill-coordinator", "--timeout=10m")
        assert settle(node, 3).isdisjoint(before)
        trainer.take()

        install(worker={"replicas": 1})
        settle(node, 1)
        trainer.take()
        node.kubectl("delete", "pods", WORKERS)
        settle(node, 1)
        trainer.take()
    assert_unchanged(trainer.digests, images)
    assert secrets() == generated


def test_example_job_learns_from_a_volume_with_an_external_redis_and_no_tls(node, install, images):
    volumes = [{"mountPath": "/data/shapes", "claim": claim(node, "data")}]
    node.run("cp", "-r", "/samples/.", "/state/data")
    node.kubectl(
        "create",
        "secret",
        "generic",
        "own",
        "--from-literal=token=0123456789abcdef",
        "--from-literal=password=a b@c",
    )
    redis = render(redis={"image": images["redis"]})["Deployment", "feedmill-redis"]["spec"]["template"][
        "spec"
    ]
    del redis["volumes"], redis["containers"][0]["volumeMounts"]
    redis["containers"][0]["command"] = ["redis-server", "--requirepass", "a b@c"]
    node.create(named("Pod", "external", spec=redis))
    address = until(lambda: node.get("pod/external")["status"].get("podIP"), "Redis")

    command = ["python3", "examples/train_numpy.py", "/data/shapes"]
    install(
        "--wait",
        "--wait-for-jobs",
        data={"volumes": volumes},
        manifests={"existingClaim": claim(node, "manifests")},
        token={"existingSecret": "own"},
        tls={"enabled": False},
        redis={"url": f"redis://{address}", "existingSecret": "own"},
        example={"enabled": True, "image": images["trainer"], "command": command, "resources": SMALL},
    )
    example = "--selector=app.kubernetes.io/component=example"
    node.kubectl("wait", "--for=condition=Complete", "jobs", example, "--timeout=10m")
    log = node.kubectl("logs", example, "--tail=-1")
    losses = [float(line.split()[-1]) for line in log.splitlines() if line.startswith("epoch")]
    assert len(losses) == 10 and losses[-1] < losses[0], log
    print(f"the loss fell from {losses[0]} to {losses[-1]}")
    until(lambda: sum(workers(node).values()) >= 80, "the workers to count its samples")
    assert node.run("find", "/state/manifests", "-type", "f")
    status = node.kubectl("exec", "deploy/feedmill-worker", "--", "feedmill", "status", "--json")
    assert [each["store"] for each in json.loads(status)["coordinators"]] == ["ok", "ok"]


def test_gpu_worker_without_a_gpu_is_not_ready_and_says_why(node, install):
    # No device plugin runs here, so the pod must not ask for its resource.
    install(worker={"preset": "amd"}, presets={"amd": {"resources": {"limits": None}}})
    (line,) = until(lambda: re.findall(".*not ready.*", node.kubectl("logs", WORKERS)), "the log")
    cause = json.loads(line)["error"]
    assert "a GPU is required" in cause and "has no GPU device" in cause
    print(cause)
    until(lambda: "Readiness probe failed" in node.kubectl("describe", "pods", WORKERS), "the probe")

    (pod,) = node.get("pods", WORKERS)["items"]
    (status,) = pod["status"]["containerStatuses"]
    assert (status["ready"], status["restartCount"]) == (False, 0)
    assert pod["status"]["podIP"] in node.kubectl(
        "get", "endpointslices", "-l=kubernetes.io/service-name=feedmill-metrics", "-o=json"
    )
    page = f"/api/v1/namespaces/ml/pods/{pod['metadata']['name']}:7702/proxy/metrics"
    assert "feedmill_ready 0" in node.kubectl("get", f"--raw={page}")
