"""What the chart renders and refuses, without a cluster."""

import json

import pytest
import tomllib
import yaml
from support import CHART, REPOSITORY, TOOLS, CommandFailed, render, run


def pod(objects, role):
    return objects["Deployment", f"feedmill-{role}"]["spec"]["template"]["spec"]


def variables(objects, role):
    return {each["name"]: each.get("value") for each in pod(objects, role)["containers"][0]["env"]}


def test_linters_accept_the_chart_and_the_workflow():
    run(TOOLS / "bin/helm", "lint", "--strict", CHART)
    run(TOOLS / "bin/actionlint", *REPOSITORY.glob(".github/workflows/*"))


def test_chart_installs_the_programs_version():
    version = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["workspace"]["package"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"workers": {"replicas": 3}}, "workers"),
        ({"worker": {"preset": "intel"}}, "preset"),
        ({"worker": {"podLabels": {"app.kubernetes.io/name": "mine"}}}, "chart sets app.kubernetes.io/name"),
        ({"data": {"volumes": [{"mountPath": "/data"}]}}, "claim"),
        ({"data": {"urls": ["s3://bucket/a,b"]}}, "urls"),
        ({"redis": {"url": "redis://:secret@redis:6379"}}, "url"),
        ({"redis": {"existingSecret": "redis"}}, "give redis.url"),
        ({"manifests": {"url": "s3://bucket", "existingClaim": "shared"}}, "only one"),
        ({"tls": {"serverName": "feedmill.example"}}, "give tls.existingSecret"),
        ({"autoscaling": {"enabled": True}}, "serviceMonitor"),
        ({"autoscaling": {"enabled": True}, "monitoring": {"serviceMonitor": True}}, "prometheusUrl"),
    ],
)
def test_bad_values_are_refused_with_their_cause(values, cause):
    with pytest.raises(CommandFailed, match=cause):
        render(**values)


def test_workers_values_are_added_to_the_preset():
    worker = {"resources": {"requests": {"cpu": 9}}, "tolerations": [{"operator": "Exists"}]}
    spec = pod(render(worker=worker), "worker")
    assert spec["containers"][0]["resources"] == {
        "requests": {"cpu": 9, "memory": "6Gi"},
        "limits": {"nvidia.com/gpu": 1},
    }
    assert (spec["runtimeClassName"], len(spec["tolerations"])) == ("nvidia", 2)


def test_variables_stay_as_they_were_written():
    env = {"FEEDMILL_GPU_MEMORY": 4_000_000_000, "FEEDMILL_REQUIRE_GPU": False, "TEXT": 'a: "$(B)"\n'}
    given = variables(render(worker={"env": env}), "worker")
    assert [given[name] for name in env] == ["4000000000", "false", 'a: "$$(B)"\n']


def test_pod_labels_reach_the_servers_pods_and_leave_selectors_alone():
    labels = {"azure.workload.identity/use": "true"}
    plain = render()
    labelled = render(coordinator={"podLabels": labels}, worker={"podLabels": labels})
    for role in ["coordinator", "worker"]:
        before, after = (objects["Deployment", f"feedmill-{role}"]["spec"] for objects in (plain, labelled))
        assert after["template"]["metadata"]["labels"] == before["template"]["metadata"]["labels"] | labels
        assert after["selector"] == before["selector"]


def test_ipv6_addresses_have_brackets():
    given = variables(render(ipFamily="IPv6"), "worker")
    assert (given["FEEDMILL_LISTEN"], given["FEEDMILL_ADVERTISE"]) == ("[::]:7701", "[$(POD_IP)]:7701")


def test_no_peers_admit_no_strangers():
    policy = render(networkPolicy={"clients": [], "scrapers": []})["NetworkPolicy", "feedmill-server"]
    ((peer,),) = (rule["from"] for rule in policy["spec"]["ingress"])
    assert peer["podSelector"]["matchLabels"]["app.kubernetes.io/instance"] == "feedmill"


def test_monitoring_objects_agree_on_the_job():
    objects = render(
        monitoring={"serviceMonitor": True, "alerts": True, "dashboard": True},
        autoscaling={"enabled": True, "prometheusUrl": "http://prometheus:9090"},
    )
    monitor = objects["ServiceMonitor", "feedmill-metrics"]["spec"]
    labels = objects["Service", "feedmill-metrics"]["metadata"]["labels"]
    assert monitor["selector"]["matchLabels"].items() <= labels.items()
    job = monitor["endpoints"][0]["relabelings"][0]["replacement"]
    for rule in objects["PrometheusRule", "feedmill-alerts"]["spec"]["groups"][0]["rules"]:
        assert rule["expr"].count("job=") == rule["expr"].count(f'job="{job}"') > 0
    assert job in objects["ScaledObject", "feedmill-worker"]["spec"]["triggers"][0]["metadata"]["query"]
    (dashboard,) = objects["ConfigMap", "feedmill-dashboard"]["data"].values()
    assert json.loads(dashboard)["templating"]["list"][-1]["current"]["value"] == job
    assert "replicas" not in objects["Deployment", "feedmill-worker"]["spec"]
