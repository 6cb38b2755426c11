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
