"""Where a worker's time went, from its metrics."""

from urllib.request import ProxyHandler, build_opener

from harness import Result

PREFIX = "feedmill_worker_"
Counters = dict[str, dict[str, float]]
"""By name, without the prefix and `_total`, and then by the value of its label."""


def counters(address: str) -> Counters:
    with build_opener(ProxyHandler({})).open(f"http://{address}/metrics", timeout=10) as page:
        lines = page.read().decode().splitlines()
    found: Counters = {}
    for line in lines:
        series, _, value = line.rpartition(" ")
        name, is_counter, label = series.removeprefix(PREFIX).partition("_total")
        if line.startswith(PREFIX) and is_counter:
            found.setdefault(name, {})[label.partition('"')[2].removesuffix('"}')] = float(value)
    return found


def profile(before: Counters, after: Counters) -> Result:
    def grown(name: str) -> dict[str, float]:
        return {key: value - before.get(name, {}).get(key, 0) for key, value in after.get(name, {}).items()}

    images, orders = sum(grown("decodes").values()), grown("orders")["ok"]
    if not (images and orders):
        return {}
    stages = grown("engine_seconds") | {
        f"device: {key}": time for key, time in grown("device_seconds").items()
    }
    return {
        "microseconds_per_image": {stage: time * 1e6 / images for stage, time in stages.items() if time},
        "milliseconds_per_order": {
            stage: time * 1e3 / orders for stage, time in grown("stage_seconds").items()
        },
        "images_per_submission": images / max(grown("submissions")[""], 1),
        "decoded_on_host": grown("decodes")["host"] / images,
    }
