import feedmill
import pytest
from support import small_pipeline, write_dataset

TOKEN = "the-token-of-this-test"


@pytest.fixture
def guarded(monkeypatch, request):
    with monkeypatch.context() as patch:
        patch.setenv("FEEDMILL_TOKEN", TOKEN)
        servers = request.getfixturevalue("servers")
        servers.add_worker()
    return servers.address


def test_token_is_given_or_read_from_the_environment_and_never_shown(
    guarded, open_loader, monkeypatch, tmp_path
):
    wrong = feedmill.Security(token=TOKEN + "-not")
    with pytest.raises(feedmill.FeedmillError, match="needs a token") as refusal:
        open_loader(coordinator=guarded, security=wrong)
    assert TOKEN not in f"{refusal.value} {wrong}"

    (tmp_path / "token").write_text(TOKEN + "\n")
    assert (
        len(list(open_loader(coordinator=guarded, security=feedmill.Security(token_file=tmp_path / "token"))))
        == 6
    )
    monkeypatch.setenv("FEEDMILL_TOKEN", TOKEN)
    assert len(list(open_loader(coordinator=guarded))) == 6


def test_a_default_cluster_serves_its_own_user_alone(servers, open_loader, monkeypatch, tmp_path):
    servers.add_worker()
    assert len(list(open_loader(coordinator=servers.address))) == 6

    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "another user"))
    with pytest.raises(feedmill.FeedmillError, match="needs a token.*feedmill/token"):
        open_loader(coordinator=servers.address)
    shared = feedmill.Security(token_file=tmp_path / "feedmill/token")
    assert len(list(open_loader(coordinator=servers.address, security=shared))) == 6


def test_file_names_cannot_break_a_line_or_drive_a_terminal(open_loader, tmp_path):
    name, shown = "a\nforged\x1b[2J\x9b.jpg", r"a\nforged\u001b[2J\u009b.jpg"
    odd = write_dataset(tmp_path / "data", 3) / "class_0" / name
    odd.write_text("<html>")
    for attempt in [
        lambda: list(open_loader(folder=tmp_path / "data")),
        lambda: open_loader(folder=tmp_path / name),
        lambda: open_loader(folder={"path": [str(tmp_path / name)], "label": [0]}),
        lambda: feedmill.Pipeline.load(odd),
        lambda: feedmill.Pipeline.load(tmp_path / name),
        lambda: small_pipeline().save(odd / "pipeline.json"),
    ]:
        with pytest.raises((feedmill.FeedmillError, OSError)) as error:
            attempt()
        assert str(error.value).isprintable() and shown in str(error.value)

    (batch,) = open_loader(folder=tmp_path / "data", on_error="skip")
    assert {file for file, _ in batch.skipped} == {str(odd.parent / shown)}


def test_a_saved_pipeline_replaces_its_file_in_one_step_and_keeps_its_mode(tmp_path):
    path = tmp_path / "pipeline.json"
    path.write_text("earlier")
    path.chmod(0o660)
    with path.open() as earlier:
        small_pipeline().save(path)
        assert earlier.read() == "earlier"
    assert feedmill.Pipeline.load(path) == small_pipeline() and path.stat().st_mode & 0o777 == 0o660
    with pytest.raises(FileNotFoundError, match="absent"):
        small_pipeline().save(tmp_path / "absent/pipeline.json")
