use std::{fs, os::unix::fs::symlink};

use feedmill_dataset::{Access, Dataset, Manifest, Progress};

use crate::support::*;

#[tokio::test]
async fn classes_and_files_come_in_python_order_without_litter() {
    let expected = [
        ("10/a.JPG", 0),
        ("9/a.png", 1),
        ("Zebra/a.gif", 2),
        ("ant/B.jpg", 3),
        ("ant/z.jpeg", 3),
        ("ant/x/a.jpg", 3),
        ("ant/x-y/a.jpg", 3),
        ("ant/x/deep/a.jpg", 3),
        ("ant-eater/a.webp", 4),
    ];
    let litter =
        ["top.jpg", "ant/._B.jpg", "ant/.DS_Store", "ant/notes.txt", "__MACOSX/ant/a.jpg", ".hidden/x.txt"];
    let dir = tree(expected.iter().map(|(path, _)| *path).chain(litter));
    let manifest = index(dir.path()).await.unwrap();
    assert_eq!(contents(&manifest).await, expected.map(|(path, label)| (path.to_string(), Some(label))));
    let classes: Vec<_> = manifest.classes().iter().map(|class| class.name.as_str()).collect();
    assert_eq!(classes, ["10", "9", "Zebra", "ant", "ant-eater"]);
}

#[tokio::test]
async fn a_class_map_keeps_the_labels_of_a_set_that_lacks_a_class() {
    let dir = tree(["a/1.jpg", "b/notes.txt", "c/1.jpg"]);
    assert_fails(index(dir.path()).await, &["/b holds no images", "class map"]);
    let with_map = |names: &[&str]| Dataset {
        class_map: names.iter().map(|name| name.to_string()).zip(0..).collect(),
        ..dataset(dir.path())
    };
    let manifest = index_with(&with_map(&["c", "b", "a"]), &Access::unrestricted()).await.unwrap();
    assert_eq!(manifest.labels().collect::<Vec<_>>(), [Some(2), Some(0)]);
    assert_eq!(manifest.classes()[0].name, "c");
    assert_fails(index_with(&with_map(&["a"]), &Access::unrestricted()).await, &["\"c\"", "class map"]);
}

#[tokio::test]
async fn a_flat_folder_has_no_labels() {
    let dir = tree(["b.jpg", "a.png", "notes/readme.txt"]);
    assert_eq!(
        contents(&index(dir.path()).await.unwrap()).await,
        [("a.png".into(), None), ("b.jpg".into(), None)]
    );
    assert_fails(index(dir.path().join("notes")).await, &["holds no samples"]);
}

#[tokio::test]
async fn symlinked_classes_are_followed_and_a_loop_is_named() {
    let dir = tree(["data/a/1.jpg", "elsewhere/2.jpg"]);
    symlink("../elsewhere", dir.path().join("data/b")).unwrap();
    assert_eq!(
        contents(&index(dir.path().join("data")).await.unwrap()).await[1],
        ("elsewhere/2.jpg".into(), Some(1))
    );
    symlink("..", dir.path().join("data/a/up")).unwrap();
    assert_fails(index(dir.path().join("data")).await, &["data/a/up", "loop"]);
}

#[tokio::test]
async fn the_digest_follows_paths_sizes_and_labels_but_not_the_place() {
    let digest = async |paths: [&str; 2]| index(tree(paths).path()).await.unwrap().digest();
    let first = digest(["a/1.jpg", "b/2.jpg"]).await;
    assert_eq!(
        first.to_string(),
        "23faf56b96670fa62fe2e8fcaece9ba3461e28e5f8a0bb9606d82c3bd486067a",
        "checkpoints hold this digest"
    );
    assert_ne!(first, digest(["a/1.jpg", "b/3.jpg"]).await);
    let dir = tree(["a/1.jpg", "b/2.jpg"]);
    let relabelled = Dataset { class_map: [("a".into(), 1), ("b".into(), 0)].into(), ..dataset(dir.path()) };
    assert_ne!(first, index_with(&relabelled, &Access::unrestricted()).await.unwrap().digest());
    fs::write(dir.path().join("a/1.jpg"), "longer than before").unwrap();
    assert_ne!(first, index(dir.path()).await.unwrap().digest());
}

#[tokio::test]
async fn a_saved_manifest_reads_back_and_any_damage_is_noticed() {
    let dir = tree((0..70).map(|file| format!("class{}/image{file}.jpg", file % 3)));
    let progress = Progress::default();
    let manifest = Manifest::index(&dataset(dir.path()), &Access::unrestricted(), &progress).await.unwrap();
    assert_eq!(progress.samples(), 70);
    let path = dir.path().join("saved");
    manifest.save(&path).unwrap();
    let loaded = Manifest::load(&path).unwrap();
    assert_eq!(
        (samples(&loaded), loaded.classes(), loaded.digest()),
        (samples(&manifest), manifest.classes(), manifest.digest())
    );

    let bytes = fs::read(&path).unwrap();
    for at in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1 << (at % 8);
        for damaged in [flipped, bytes[..at].to_vec()] {
            assert_fails(Manifest::from_bytes(damaged.into(), "saved"), &["saved", "feedmill index"]);
        }
    }
}

#[tokio::test]
async fn a_tree_of_awkward_names_is_listed_exactly_as_by_torchvision() {
    let dir = written_by_python("odd_folders");
    let listed: Vec<(Vec<u8>, Option<i64>)> =
        serde_json::from_slice(&fs::read(dir.path().join("listed.json")).unwrap()).unwrap();
    let manifest = index(dir.path().join("tree")).await.unwrap();
    let base = dir.path().as_os_str().len() + 1;
    let found: Vec<_> =
        samples(&manifest).iter().map(|sample| (sample.location[base..].to_vec(), sample.label)).collect();
    assert!(listed.len() > 300 && found == listed);
}

#[tokio::test]
async fn a_saved_manifest_is_a_dataset_that_moves_with_its_files_and_ignores_new_ones() {
    let dir = tree(["old/a/1.jpg", "old/b/2.jpg"]);
    let manifest = index(dir.path().join("old")).await.unwrap();
    let expected = contents(&manifest).await;
    manifest.save(&dir.path().join("old/saved")).unwrap();
    fs::rename(dir.path().join("old"), dir.path().join("new")).unwrap();
    fs::write(dir.path().join("new/a/0.jpg"), "added").unwrap();
    let saved = dataset(dir.path().join("new/saved"));
    assert_eq!(contents(&index_with(&saved, &Access::unrestricted()).await.unwrap()).await, expected);
    let relabelled = Dataset { class_map: [("a".into(), 1), ("b".into(), 0)].into(), ..saved };
    assert_fails(
        index_with(&relabelled, &Access::unrestricted()).await,
        &["other labels than the class map"],
    );
}

#[tokio::test]
async fn splits_are_not_taken_for_classes() {
    for paths in [
        "train/cat/0.jpg train/dog/0.jpg test/cat/0.jpg test/dog/0.jpg",
        "train2017/0.jpg val2017/0.jpg unlabeled2017/0.jpg annotations/a.json",
        "train/cat/0.jpg train/dog/0.jpg unseen/cat/0.jpg",
        "train/cat/0.jpg train/dog/0.jpg",
        "seg_train/a/0.jpg seg_test/b/0.jpg seg_pred/0.jpg",
    ] {
        assert_fails(index(tree(paths.split(' ')).path()).await, &["splits", "train", "class map"]);
    }
    for paths in ["bus/0.jpg train/0.jpg", "bullet_train/0.jpg test_tube/0.jpg", "invalid/0.jpg valid/0.jpg"]
    {
        let manifest = index(tree(paths.split(' ')).path()).await.unwrap();
        assert_eq!((manifest.classes().len(), manifest.warnings().len()), (2, 0));
    }
    for paths in ["fit/cat/0.jpg fit/dog/0.jpg probe/cat/0.jpg", "cat/train/0.jpg cat/val/0.jpg dog/0.jpg"] {
        assert!(index(tree(paths.split(' ')).path()).await.unwrap().warnings()[0].contains("splits"));
    }
    let dir = tree(["test/0.jpg", "train/0.jpg"]);
    let meant =
        Dataset { class_map: [("test".into(), 0), ("train".into(), 1)].into(), ..dataset(dir.path()) };
    assert_eq!(index_with(&meant, &Access::unrestricted()).await.unwrap().len(), 2);
}

#[tokio::test]
async fn files_that_are_left_out_are_counted_and_change_no_row() {
    let read = ["a/0.jpg", "b/0.jpg"];
    let quiet = ["a/0.txt", "a/Thumbs.db", "b/._1.jfif", "b/README", "a.tar", "download"];
    let plain = index(tree(read.iter().chain(&quiet)).path()).await.unwrap();
    assert!(plain.warnings().is_empty(), "{:?}", plain.warnings());

    let dir = tree(read.iter().chain(&["a/1.avif", "b/1.jfif", "b/x/2.JFIF", "top.png"]));
    let manifest = index(dir.path()).await.unwrap();
    assert_eq!(manifest.digest(), plain.digest());
    let told = manifest.warnings().join("\n");
    for words in ["3 files", "(2 .jfif, 1 .avif)", "a/1.avif", "1 file", "beside the class folders"] {
        assert!(told.contains(words), "{told}");
    }
    manifest.save(&dir.path().join("saved")).unwrap();
    assert_eq!(index(dir.path().join("saved")).await.unwrap().warnings(), manifest.warnings());
    assert!(index(dir.path().join("a/*")).await.unwrap().warnings()[0].contains("1 .avif"));
    assert_fails(index(dir.path().join("b/x")).await, &["no samples", "1 .jfif"]);
    assert!(
        index(tree(["all/cat/0.jpg", "all/dog/0.jpg"]).path()).await.unwrap().warnings()[0]
            .contains("one class")
    );
}

#[tokio::test]
async fn metadata_csv_gives_the_labels_where_folders_would_give_wrong_ones() {
    let with = async |images: &str, place: &str, text: &str| {
        let dir = tree(images.split(' '));
        fs::write(dir.path().join(place), text).unwrap();
        let manifest = index(dir.path()).await.unwrap();
        (Vec::from_iter(manifest.labels().flatten()), manifest.warnings().join("\n"), manifest)
    };
    let (labels, told, manifest) = with(
        "images/0.jpg images/1.jpg",
        "metadata.csv",
        "file_name,label,text\nimages/0.jpg,2,a\nimages/1.jpg,1,b",
    )
    .await;
    assert_eq!((labels, &*told), (vec![2, 1], ""));
    assert_eq!(field(&local_reader(), &manifest, "text").await, [Some("a".into()), Some("b".into())]);
    let (labels, told, _) =
        with("train/0.jpg train/1.jpg", "train/metadata.csv", "file_name,label\n0.jpg,5").await;
    assert!(labels == [5] && told.contains("1 file") && told.contains("does not list"), "{told}");
    let parts = "a/0.jpg a/1.jpg b/2.jpg";
    assert_eq!(
        with(parts, "metadata.csv", "file_name,label\na/0.jpg,7\na/1.jpg,8\nb/2.jpg,7").await.0,
        [7, 8, 7]
    );

    for (images, name, text) in [
        (parts, "metadata.csv", "file_name,label\nb/2.jpg,b\na/0.jpg,a\na/1.jpg,a"),
        ("0.jpg 1.jpg", "metadata.csv", "file_name,text\n1.jpg,one"),
        ("images/0.jpg", "metadata.csv", "patient,age\n1,40"),
        ("images/0.jpg images/1.jpg", "metadata.csv", "file_name,text\nimages/1.jpg,one"),
        ("images/0.jpg", "metadata.jsonl", "{}"),
        ("images/0.jpg", "labels.csv", "id,label\n0,5"),
    ] {
        let (_, told, manifest) = with(images, name, text).await;
        assert_eq!(manifest.digest(), index(tree(images.split(' ')).path()).await.unwrap().digest());
        assert!(told.contains(name) && told.contains("is not read"), "{told}");
    }
}
