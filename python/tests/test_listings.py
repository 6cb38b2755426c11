"""A new loader sees the dataset as it is now."""

from support import write_dataset


def test_loader_that_replaces_an_open_one_gets_the_rewritten_labels(open_loader, tmp_path):
    files = sorted(write_dataset(tmp_path, 4).rglob("*.*"))
    for label in (1, 2, 3):
        (tmp_path / "list.csv").write_text("path,label\n" + "".join(f"{file},{label}\n" for file in files))
        assert next(iter(open_loader(folder=tmp_path / "list.csv")))["labels"].tolist() == [label] * 4
