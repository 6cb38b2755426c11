"""Two processes in a group. `ranks/` has what they run."""

import pytest
from support import run_ranks, write_dataset


@pytest.fixture(scope="module")
def val_data(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("val"), 19)


@pytest.fixture(scope="module")
def found(data, val_data):
    """What both ranks have reported, by its name."""
    first, second = run_ranks("agreement.py", data, val_data)
    return {name: (first[name], second.get(name)) for name in first}


def is_one_epoch(*shares):
    return sorted(row for share in shares for row in share) == list(range(21))


def test_ranks_that_were_seeded_differently_agree_on_a_seed(found):
    (first, first_seed), (second, second_seed) = found["made before the group"]
    assert is_one_epoch(first, second) and first_seed == second_seed
    assert is_one_epoch(*found["random sampler"])
    seeds, others = found["seeds"]
    assert seeds == others and seeds[0] == seeds[1] != seeds[2]


@pytest.mark.parametrize("looker", [0, 1])
def test_look_on_one_rank_leaves_no_trace(found, looker):
    (state, *epochs), (other_state, *other_epochs) = found[f"look by {looker}"]
    assert state == other_state and (state["epoch"], state["position"]) == (0, 0)
    assert all(map(is_one_epoch, epochs, other_epochs)) and epochs[0] != epochs[1]


def test_ranks_without_a_launchers_variables_ask_for_a_gpu_each(found):
    assert found["gpu of a spawned rank"] == (0, 1)


def test_single_step_on_all_ranks_counts_in_a_checkpoint(found):
    assert found["all stop after one step"] == (4, 4)


def test_data_loaders_state_is_alike_on_all_ranks_and_resumes_their_draws(found):
    assert found["data loader"] == ([True, 4, True], [True, 4, True])


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("seed", "differ in their seed"),
        ("batch size", "differ in their batch size"),
        ("new batch size", "differ in their batch size"),
        ("listing", "differ in their files or labels"),
        ("shuffle", "differ in their sampling"),
        ("rank", "both claim rank 0"),
        ("data loader's seed", "differ in their sampler's seed"),
        ("data loader's batch size", "differ in their batch size"),
        ("data loader's listing", "differ in their files or labels"),
        ("data loader's rank", "both claim rank 1"),
    ],
)
def test_ranks_that_differ_are_all_refused_before_the_first_step(found, name, says):
    assert all(says in message for message in found[f"refusal of {name}"])


def test_samplers_that_differ_for_no_known_reason_are_refused(found):
    assert any("samplers yield different rows" in (message or "") for message in found["refusal of own rows"])


def test_loader_of_one_rank_needs_a_world_size_of_one(found):
    assert found["alone"][0] == 21
    assert "give world_size=1" in found["lonely"][0]


@pytest.fixture
def train(data, val_data, tmp_path):
    return lambda script: run_ranks("training.py", script, data, val_data, tmp_path)


def test_script_with_ddp_trains_the_same_model(train):
    for rank in train("by hand"):
        assert rank["DataLoader"] == rank["torch"]
        assert rank["torch"]["steps"] == 12


def test_lightning_trains_the_same_model_and_resumes(train):
    ranks = train("lightning")
    for rank in ranks:
        resumed = {name: rank[name].pop("resumed") for name in rank}
        assert rank["DataLoader"] == rank["torch"]
        assert rank["Loader"]["steps"] == rank["torch"]["steps"] == 18
        for name in ("DataLoader", "Loader"):
            assert resumed[name] == [rank[name]["trained"][8:], rank[name]["trained"][12:]]
    # This one was made before there was a group. It repeats no sample to even out the ranks.
    plain = [rank["Loader"] for rank in ranks]
    for epoch in range(3):
        trained = [
            row for each in plain for number, rows in each["trained"] if number == epoch for row in rows
        ]
        assert len(trained) in (21, 22) and len(set(trained)) == 21
    assert [sum(counts) for counts in zip(*(each["validated"] for each in plain), strict=True)] == [16] + [
        19
    ] * 6


def test_accelerate_gathers_each_sample_once_and_takes_the_last_accumulation_step(train):
    for rank in train("accelerate"):
        assert rank["DataLoader"] == rank["torch"]
        assert (len(rank["torch"]["labels"]), sum(rank["torch"]["steps"])) == (19, 4)
        assert all(rank["Loader"][key] == rank["torch"][key] for key in ("labels", "steps"))


def test_trainer_scores_each_sample_once_and_resumes_within_an_epoch(train):
    for rank in train("trainer"):
        assert rank["DataLoader"] == rank["torch"]
        assert (len(rank["torch"]["labels"].split()), rank["torch"]["steps"]) == (19, 12)
        plain = rank["Loader"]
        assert all(plain[key] == rank["torch"][key] for key in ("labels", "steps"))
        assert plain["resumed"] == [plain["trained"][2:], plain["trained"][8:]]
