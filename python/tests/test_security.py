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
