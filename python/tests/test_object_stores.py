"""Buckets as people really have them: in any region, with odd keys and odd headers."""

import io
import json
import tarfile

import pytest
from fake_cloud import SECRET, FakeCloud
from PIL import Image

KEYS = {
    "AWS_ACCESS_KEY_ID": "key",
    "AWS_SECRET_ACCESS_KEY": SECRET,
    "AZURE_STORAGE_ACCOUNT_KEY": SECRET,
    "GOOGLE_BEARER_TOKEN": "key",
}
BUCKETS = ["s3://photos", "gs://photos", "az://photos"]
READ = """
import json, sys, feedmill
from feedmill import ops
pipeline = feedmill.Pipeline({"images": ops.decode(feedmill.IMAGE), "labels": feedmill.LABEL})
loaders = [feedmill.Loader(pipeline, data, batch_size=1, shuffle=False) for data in sys.argv[1:]]
row = lambda batch: (int(batch["images"][0].max()), (batch.paths[0], int(batch["labels"][0])))
print(json.dumps([sorted(map(row, loader)) for loader in loaders]))
"""


@pytest.fixture
def cloud(tmp_path):
    with FakeCloud(tmp_path) as cloud:
        yield cloud


def store(cloud, keys):
    """Each image has its place in `keys` as its level."""
    for level, key in enumerate(keys):
        Image.new("L", (2, 2), level).save(file := io.BytesIO(), "png")
        cloud.objects[key] = file.getvalue()


def read(cloud, *locations, **settings):
    """The path and label of each dataset's images by their level, and the warnings."""
    done = cloud.run("-c", READ, *locations, **KEYS | settings)
    assert done.returncode == 0, done.stderr
    return [{level: tuple(row) for level, row in rows} for rows in json.loads(done.stdout)], done.stderr


@pytest.mark.parametrize(
    ("named_in", "given"), [("header", None), ("body", "us-west-2"), ("bucket", "us-west-2")]
)
def test_a_buckets_region_is_found_once(cloud, named_in, given):
    cloud.region, cloud.names_region_in = "eu-north-1", named_in
    store(cloud, ["train/cats/0.png", "train/dogs//1.png"])
    (rows,), _ = read(cloud, "s3://photos/train/", AWS_REGION=given)
    assert list(rows) == [0, 1]
    cloud.wrong_regions = 0
    assert (
        cloud.run("-m", "feedmill", "index", "s3://photos/train/", **KEYS, AWS_REGION=given).returncode == 0
    )
    assert cloud.wrong_regions == 1


@pytest.mark.parametrize("first", ["/cats/0.png", "cats/0.png"])
def test_images_under_odd_keys_are_read_with_their_class(cloud, first):
    cats = [first, "cats//1.png", "cats/http://host/2.png", "cats/a\tb\n\x01&.png", "cats/\ufdd02e\ufdd0.png"]
    dogs = ["dogs\r/ %2e+#?.png", "dogs\r///6.png"]
    store(cloud, [f"train/{key}" for key in cats + dogs])
    cloud.objects |= {
        "train/": b"",
        "train/cats/": b"",
        "train/cats/folder.png/": b"",
        "train/cats/../\0.log": b"1",
    }
    found, warnings = read(cloud, *(f"{bucket}/train" for bucket in BUCKETS))
    for bucket, rows in zip(BUCKETS, found, strict=True):
        assert list(rows.values()) == [(f"{bucket}/train/{key}", int(key in dogs)) for key in cats + dogs]
    assert "left out" not in warnings


def test_shards_under_odd_keys_are_read_from_their_bucket(cloud):
    store(cloud, ["0.png", "1.png", "2.png"])
    for key, name in [("/a.tar", "0.png"), ("b\t.tar", "1.png"), ("http://host/c.tar", "2.png")]:
        with tarfile.open(fileobj=(shard := io.BytesIO()), mode="w") as archive:
            for member, content in [(name, cloud.objects[name]), (name.replace("png", "cls"), b"7")]:
                header = tarfile.TarInfo(member)
                header.size = len(content)
                archive.addfile(header, io.BytesIO(content))
        cloud.objects[f"shards/{key}"] = shard.getvalue()
    cloud.objects["shards/"] = b""
    found, _ = read(cloud, "s3://photos/shards/", "s3://photos/shards/*")
    assert [list(rows) for rows in found] == [[0, 1, 2], [1]]


def test_a_key_may_start_with_a_slash(cloud):
    store(cloud, ["/cats/0.png", "dogs/1.png"])
    (rows,), _ = read(cloud, "s3://photos")
    assert rows == {0: ("s3://photos///cats/0.png", 0), 1: ("s3://photos/dogs/1.png", 1)}


def test_images_whose_keys_cannot_be_requested_are_reported(cloud):
    store(cloud, ["train/cats/0.png", "train/dogs/1.png", "train/../2.png", "train/cats/./3.png"])
    (rows,), warnings = read(cloud, "s3://photos/train")
    assert [label for _, label in rows.values()] == [0, 1]
    assert "2 files of s3://photos/train are left out" in warnings
    assert '"../2.png"' in warnings


def test_a_web_folder_may_have_odd_names(cloud):
    cloud.is_public = True
    store(cloud, ["train/cats/a\tb.png", "train/dogs/caf\udce9.png"])
    (rows,), _ = read(cloud, f"{cloud.url}/photos/train/")
    assert [label for _, label in rows.values()] == [0, 1]


@pytest.mark.parametrize(
    "headers",
    [
        {"etag": None, "last-modified": None},
        {"etag": "é", "last-modified": "yesterday"},
        dict.fromkeys(
            ["content-type", "content-disposition", "x-amz-meta-a", "x-goog-meta-a", "x-ms-meta-a"], "é"
        ),
        {"x-amz-meta-a b": "\x01", **{f"x-amz-meta-{index}": "1" for index in range(200)}},
    ],
    ids=["missing", "malformed", "not ascii", "many"],
)
def test_odd_headers_do_not_fail_a_read(cloud, headers):
    cloud.is_public, cloud.headers = True, headers
    store(cloud, ["0.png", "1.png"])
    cloud.objects["list.txt"] = b"0.png 5\n1.png 6\n"
    found, _ = read(cloud, *(f"{place}/list.txt" for place in [*BUCKETS, f"{cloud.url}/photos"]))
    assert [[label for _, label in rows.values()] for rows in found] == [[5, 6]] * 4


def test_a_web_server_need_not_tell_lengths(cloud):
    cloud.is_public, cloud.headers = True, {"content-length": None}
    store(cloud, ["0.png", "1.png"])
    cloud.objects["list.txt"] = b"0.png 5\n1.png 6\n"
    (rows,), _ = read(cloud, f"{cloud.url}/photos/list.txt")
    assert [label for _, label in rows.values()] == [5, 6]


def test_data_is_not_fetched_over_one_http2_connection(tmp_path):
    cloud = FakeCloud(tmp_path)
    certificate = cloud.use_tls()
    # It offers HTTP/2 first, and would not understand it.
    cloud.tls.set_alpn_protocols(["h2", "http/1.1"])
    store(cloud, ["cats/0.png", "dogs/1.png"])
    with cloud:
        (rows,), _ = read(
            cloud, "s3://photos", AWS_ENDPOINT_URL=f"https://{cloud.host}", SSL_CERT_FILE=certificate
        )
    assert list(rows) == [0, 1]
