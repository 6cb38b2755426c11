"""`feedmill.DataLoader` beside torch's, in one process."""

import json
import pickle
import random
from itertools import count, islice

import feedmill
import numpy as np
import pytest
import timm.data
import torch
from PIL import Image
from support import as_bytes, assert_same, image_folder, output_of, python, small_pipeline, write_dataset
from torch.utils import data as torch_data
from torchvision import datasets
from torchvision import transforms as T
from torchvision.transforms import v2

RANDOM = T.Compose([T.RandomResizedCrop(8), T.ToTensor()])


def assert_yields_the_same(dataset, options=dict, epochs=1):
    """`options` makes each loader's arguments, since samplers have state."""
    results = []
    for kind in (feedmill.DataLoader, torch_data.DataLoader):
        torch.manual_seed(0)
        random.seed(0)
        loader = kind(dataset, **{"batch_size": 4} | options())
        results.append([len(loader), *(list(loader) for _ in range(epochs))])
    assert_same(*results)


def seeded():
    return torch.Generator().manual_seed(3)


class PythonsShuffle(torch_data.Sampler):
    def __len__(self):
        return 21

    def __iter__(self):
        return iter(random.sample(range(21), 21))


@pytest.mark.parametrize(
    "options",
    [
        dict,
        lambda: {"drop_last": True},
        lambda: {"batch_size": 32, "drop_last": True},
        lambda: {"batch_size": None},
        lambda: {"shuffle": True, "generator": seeded()},
        lambda: {"sampler": [3, -1, 3, 0, 7]},
        lambda: {"sampler": torch.tensor([5, 2])},
        lambda: {"sampler": PythonsShuffle()},
        lambda: {"sampler": torch_data.WeightedRandomSampler(range(21), 30, generator=seeded())},
        lambda: {"sampler": torch_data.DistributedSampler(range(21), 2, 1)},
        lambda: {"batch_size": 1, "batch_sampler": [[4], [0, 1, 2], list(range(21)) * 15, [9, 8]]},
        lambda: {"collate_fn": lambda items: tuple(zip(*items, strict=True))},
        lambda: {"collate_fn": lambda items: {"pixel_values": torch.stack([image for image, _ in items])}},
    ],
)
def test_torchs_arguments_give_torchs_batches(data, options):
    assert_yields_the_same(image_folder(data), options, epochs=2)


def test_worker_arguments_are_taken_and_it_is_a_data_loader(data):
    dataset = image_folder(data)
    loader = feedmill.DataLoader(
        dataset, 4, num_workers=64, pin_memory=True, persistent_workers=True, prefetch_factor=4, timeout=60
    )
    assert isinstance(loader, torch_data.DataLoader) and loader.dataset is dataset
    assert_same(list(loader), list(torch_data.DataLoader(dataset, 4)))
    assert (len(iter(loader)), loader.stats().samples) == (6, 21)


@pytest.mark.parametrize(
    "target_transform",
    [float, str, lambda label: (label, {"odd": label % 2}), lambda label: torch.eye(3)[label]],
)
def test_targets_are_the_datasets_own(data, target_transform):
    assert_yields_the_same(image_folder(data, target_transform=target_transform))


@pytest.mark.parametrize("transform", [None, T.Resize(12), T.Grayscale(), T.PILToTensor()])
def test_collate_fn_gets_pil_images_and_images_of_many_sizes(data, transform):
    def described(items):
        return [(np.asarray(image), getattr(image, "mode", None) in ("RGB", "L")) for image, _ in items]

    assert_yields_the_same(datasets.ImageFolder(data, transform), lambda: {"collate_fn": described})


def in_worker(items):
    return torch_data.default_collate(items), torch_data.get_worker_info().id


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_collate_fn_on_the_host_runs_in_torchs_workers(data, context):
    options = {"collate_fn": in_worker, "num_workers": 2, "multiprocessing_context": context}
    assert_yields_the_same(image_folder(data, target_transform=float), lambda: options)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_workers_draw_by_torchs_seed_and_anew_in_each_epoch(data):
    def draws(seed):
        torch.manual_seed(seed)
        loader = feedmill.DataLoader(
            image_folder(data), 4, num_workers=2, collate_fn=lambda _: random.random()
        )
        return [*loader, *loader]

    assert draws(1) == draws(1)
    assert len({*draws(1), *draws(2)}) == 24


def test_mixing_in_collate_fn_gets_torchs_draws(data):
    mix = v2.RandomChoice([v2.MixUp(num_classes=3), v2.CutMix(num_classes=3)])
    options = {"collate_fn": lambda items: mix(*torch_data.default_collate(items))}
    assert_yields_the_same(image_folder(data), lambda: options, epochs=2)


def test_timms_labels_and_rows_are_its_own(tmp_path, data):
    for label, file in enumerate(sorted(data.glob("*/*.jpg"))[:12]):
        (tmp_path / str(label)).mkdir()
        (tmp_path / str(label) / "0.jpg").symlink_to(file)
    dataset = timm.data.ImageDataset(
        str(tmp_path), transform=timm.data.create_transform(8, use_prefetcher=True)
    )
    assert [label for _, label in dataset] == list(range(12))
    assert_yields_the_same(dataset, lambda: {"collate_fn": timm.data.loader.fast_collate})


def test_image_folders_rows_leave_out_a_gif(tmp_path):
    Image.new("RGB", (9, 9)).save(write_dataset(tmp_path, 9) / "class_0/001.gif")
    assert_yields_the_same(image_folder(tmp_path), lambda: {"sampler": [1, 8, 4]})


def test_preset_that_only_calls_its_transform_is_taken(data):
    class Preset:
        def __init__(self):
            self.transforms = image_folder(data).transform

        def __call__(self, img):
            """As torchvision's reference scripts wrap theirs."""
            return self.transforms(img)

    class Doubling(Preset):
        def __call__(self, img):
            return self.transforms(img) * 2

    assert_yields_the_same(image_folder(data, Preset()))
    with pytest.raises(feedmill.ConversionError, match="Doubling: it has no converter"):
        feedmill.DataLoader(image_folder(data, Doubling()))


def test_dataset_folder_with_pillows_loader_is_taken(data):
    transform = image_folder(data).transform
    assert_yields_the_same(datasets.DatasetFolder(data, datasets.folder.pil_loader, (".jpg",), transform))


def test_subsets_and_concatenations_keep_each_parts_transforms(data):
    flipped = T.Compose([T.Resize((8, 8)), T.RandomHorizontalFlip(1), T.ToTensor()])
    plain, _ = torch_data.random_split(image_folder(data), [15, 6], seeded())
    both = plain + image_folder(data, flipped, target_transform=lambda label: label + 10) + plain
    for dataset in (plain, plain + plain, both, torch_data.Subset(both, torch.arange(50, 0, -2))):
        assert_yields_the_same(dataset, lambda: {"shuffle": True, "generator": seeded()})
        assert_yields_the_same(dataset)


def test_distributed_sampler_over_a_subset_gives_the_subsets_files(data):
    subset = torch_data.Subset(image_folder(data), range(20, 5, -1))
    assert_yields_the_same(subset, lambda: {"sampler": torch_data.DistributedSampler(subset, 2, 0)})


class Captioned(torch_data.Dataset):
    def __init__(self, folder):
        self.files, self.transform = sorted(folder.glob("*/*.jpg")), image_folder(folder).transform

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        image = self.transform(Image.open(self.files[index]).convert("RGB"))
        return {"pixel_values": image, "mirrored": image.flip(-1), "text": self.files[index].stem}


def test_own_class_is_refused_until_it_is_registered(data):
    class Own(Captioned):
        pass

    with pytest.raises(feedmill.JobError, match="Own: .*feedmill.reads.*feedmill.Loader.*keep torch's"):
        feedmill.DataLoader(Own(data))

    @feedmill.reads(Own)
    def describe(dataset):
        def item(image, text):
            return {"pixel_values": image, "mirrored": image.flip(-1), "text": text}

        texts = [file.stem for file in dataset.files]
        return feedmill.Samples(dataset.files, texts, dataset.transform, item=item)

    assert_yields_the_same(Own(data))


def test_dataset_that_would_give_other_items_is_refused(data):
    class WithIndex(datasets.ImageFolder):
        def __getitem__(self, index):
            return *super().__getitem__(index), index

    class OtherClasses(datasets.ImageFolder):
        def find_classes(self, directory):
            return ["class_2", "class_0"], {"class_2": 0, "class_0": 1}

    for dataset, says in [
        (WithIndex(data), "a __getitem__ of its own"),
        (torch_data.Subset(torch_data.TensorDataset(torch.ones(3)), [0]), "TensorDataset"),
        (image_folder(data, loader=Image.open), "its loader, PIL.Image.open, .*pil_loader"),
        (timm.data.ImageDataset(str(data), input_img_mode="L"), "input_img_mode"),
        (image_folder(data, T.Lambda(abs)), "Lambda.*collate_fn\nOr keep torch's"),
    ]:
        with pytest.raises(feedmill.FeedmillError, match=says):
            feedmill.DataLoader(dataset)
    assert_yields_the_same(OtherClasses(data, image_folder(data).transform))


def test_changes_to_the_dataset_take_effect_at_the_next_loop(data):
    dataset = image_folder(data)
    loader = feedmill.DataLoader(dataset, 4)
    list(loader)
    dataset.transform.transforms[0].size = 12, 12
    dataset.samples = [(path, 7) for path, _ in dataset.samples[5:]]
    assert_same(list(loader), list(torch_data.DataLoader(dataset, 4)))
    for name in ("batch_size", "device", "seed"):
        with pytest.raises(ValueError, match=name):
            setattr(loader, name, 2)


def test_pipeline_replaces_the_transform_and_can_be_changed(data, open_loader):
    loader = feedmill.DataLoader(image_folder(data, T.Lambda(abs)), 4, pipeline=small_pipeline(), seed=0)
    reference = open_loader(shuffle=False, framework="torch")
    assert_same(list(loader), list(map(list, reference)))
    loader.pipeline = reference.pipeline = small_pipeline(size=12)
    assert_same(list(loader), list(map(list, reference)))


def test_endless_sampler_is_read_as_needed(data):
    numbers, dataset = count(), image_folder(data)
    loader = feedmill.DataLoader(dataset, 16, sampler=(number % 21 for number in numbers), prefetch=4)
    expected = torch_data.DataLoader(dataset, 16, sampler=[number % 21 for number in range(800)])
    assert_same(list(islice(loader, 50)), list(expected))
    assert next(numbers) < 1200


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("options", [{}, {"collate_fn": in_worker, "num_workers": 1}])
def test_bad_file_fails_its_batch_and_the_loop_goes_on(data, tmp_path, options):
    (write_dataset(tmp_path, 9) / "class_1/001.jpg").write_text("<html>")
    loops = [
        iter(kind(image_folder(tmp_path), 2, **options))
        for kind in (feedmill.DataLoader, torch_data.DataLoader)
    ]
    assert_same(*map(next, loops))
    for loop in loops:
        with pytest.raises((feedmill.BadSampleError, OSError), match="001.jpg"):
            next(loop)
    assert_same(*map(list, loops))


def test_bad_file_of_a_rare_part_fails_only_its_own_batch(data, tmp_path):
    (write_dataset(tmp_path, 3) / "class_0/000.jpg").write_text("<html>")
    dataset = image_folder(tmp_path, T.PILToTensor()) + image_folder(data)
    loop = iter(feedmill.DataLoader(dataset, sampler=[0, *range(3, 13), 1], prefetch=2))
    with pytest.raises(feedmill.BadSampleError, match="000.jpg"):
        next(loop)
    assert_same(list(loop), list(torch_data.DataLoader(dataset, sampler=[*range(3, 13), 1])))


def test_skipped_file_is_replaced_by_one_of_the_samplers_with_its_target(data, tmp_path):
    (write_dataset(tmp_path, 9) / "class_1/001.jpg").write_text("<html>")
    dataset, rows = image_folder(tmp_path, target_transform=str), [0, 3, 8] * 10
    loader = feedmill.DataLoader(dataset, 3, sampler=rows, on_error="skip")
    seen = {
        (as_bytes(image), text) for images, texts in loader for image, text in zip(images, texts, strict=True)
    }
    assert seen == {(as_bytes(dataset[row][0]), dataset[row][1]) for row in (0, 8)}


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("options", [{}, {"collate_fn": list, "num_workers": 1}])
def test_sampler_that_fails_late_does_not_pass_for_the_epochs_end(data, options):
    loader = feedmill.DataLoader(image_folder(data), 100, sampler=[0] * 2000 + [21], prefetch=2, **options)
    with pytest.raises(IndexError):
        list(loader)


def test_index_past_the_dataset_is_named(data):
    with pytest.raises(IndexError, match="index 21, and the dataset has 21"):
        list(feedmill.DataLoader(image_folder(data), sampler=[21]))


@pytest.mark.parametrize("steps", [0, 2, 6])
@pytest.mark.parametrize(
    "options",
    [
        lambda: {"batch_size": 4, "shuffle": True},
        lambda: {"batch_size": 4, "shuffle": True, "generator": torch.Generator().manual_seed(torch.seed())},
        lambda: {"batch_sampler": [[1], [2, 3, 4], [5, 6], [7], [8], [9, 9]]},
    ],
)
def test_checkpoint_goes_on_with_the_same_tensors_whatever_the_new_seed(data, options, steps):
    loader, resumed = (feedmill.DataLoader(image_folder(data, RANDOM), **options()) for _ in "ab")
    list(loader)
    loop = iter(loader)
    list(islice(loop, steps))
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    expected = [list(loop), list(loader)] if steps < 6 else [list(loader), list(loader)]
    assert_same([list(resumed), list(resumed)], expected)


def test_state_that_cannot_go_on_is_refused(data, open_loader):
    def ranks(dataset, size):
        return feedmill.DataLoader(dataset, 4, sampler=torch_data.DistributedSampler(dataset, size, 0))

    dataset = image_folder(data)
    loader = ranks(dataset, 2)
    list(islice(loader, 2))
    for other, state, says in [
        (ranks(torch_data.Subset(dataset, range(20)), 2), loader.state_dict(), "files or labels"),
        (ranks(dataset, 3), loader.state_dict(), "2 ranks after 16 samples"),
        (loader, open_loader().state_dict(), "no DataLoader's state"),
    ]:
        with pytest.raises(feedmill.CheckpointError, match=says):
            other.load_state_dict(state)


def test_order_that_a_checkpoint_cannot_repeat_is_reported(data):
    loader = feedmill.DataLoader(image_folder(data), 4, sampler=PythonsShuffle())
    next(iter(loader))
    loader.load_state_dict(loader.state_dict())
    with pytest.warns(UserWarning, match="another order than before the checkpoint"):
        assert len(list(loader)) == 5


def test_accelerate_skips_batches_without_preparing_them_and_leaves_torchs_loaders_alone(data):
    from accelerate import skip_first_batches

    whole, loader = (feedmill.DataLoader(image_folder(data, RANDOM), 4, shuffle=True, seed=1) for _ in "ab")
    rest = skip_first_batches(loader, 4)
    assert_same(list(rest), list(whole)[4:])
    assert (len(rest), loader.stats().batches) == (2, 2)
    assert type(skip_first_batches(torch_data.DataLoader(range(9)), 4)) is torch_data.DataLoader


def test_pickled_loader_goes_on_with_the_next_epoch(data):
    loader = feedmill.DataLoader(image_folder(data, RANDOM), 4, shuffle=True)
    list(loader)
    assert_same(list(pickle.loads(pickle.dumps(loader))), list(loader))


def test_loader_that_has_not_looped_serves_a_forked_child(data):
    code = """
        import os
        loader = feedmill.DataLoader(support.image_folder(sys.argv[1]), 4)
        if os.fork() == 0:
            print(sum(len(labels) for _, labels in loader))
            sys.exit()
        print(os.wait()[1])
    """
    assert output_of(python(code, data)).split() == ["21", "0"]
