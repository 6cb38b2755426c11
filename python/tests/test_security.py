import feedmill
import pytest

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
