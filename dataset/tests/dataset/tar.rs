use std::{collections::BTreeSet, fs, path::Path};

use feedmill_dataset::{Access, Dataset, ErrorKind, Order, Sampling, sample_name};

use crate::support::*;

pub fn write_tar(path: &Path, members: impl IntoIterator<Item = (impl AsRef<Path>, impl AsRef<[u8]>)>) {
    let mut archive = tar::Builder::new(fs::File::create(path).unwrap());
    for (name, content) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.as_ref().len() as u64);
        archive.append_data(&mut header, name, content.as_ref()).unwrap();
    }
    archive.finish().unwrap();
}

#[tokio::test]
async fn members_are_grouped_as_webdataset_groups_them() {
    let dir = written_by_python("odd_tars");
    let grouped: Vec<(String, Option<i64>)> =
        serde_json::from_slice(&fs::read(dir.path().join("grouped.json")).unwrap()).unwrap();
    assert_eq!(
        grouped.iter().map(|(_, label)| *label).collect::<Vec<_>>(),
        [Some(7), None, Some(7), Some(7)]
    );
    for shard in ["pax.tar", "gnu.tar"].map(|name| dir.path().join(name)) {
        assert_fails(index(&shard).await, &["v2.0/a", "left.jpg, right.jpg", "image_field"]);
        let left = Dataset { image_field: "left.jpg".into(), ..dataset(&shard) };
        let manifest = index_with(&left, &Access::unrestricted()).await.unwrap();
        assert_eq!(contents(&manifest).await, grouped);
        assert_eq!(
            field(&local_reader(), &manifest, "meta.json").await,
            [None, None, None, Some("./c.meta.json".into())]
        );
        assert_eq!(sample_name(&manifest.sample(1)), format!("v2.0/b.LEFT.JPG in {}", shard.display()));
    }
}

#[tokio::test]
async fn the_first_batches_of_class_sorted_shards_are_uniform_over_classes() {
    let dir = tempfile::tempdir().unwrap();
    for shard in 0..10 {
        let members = (shard * 500..shard * 500 + 500)
            .flat_map(|row| ["jpg", "cls"].map(|field| (format!("{row}.{field}"), (row / 50).to_string())));
        write_tar(&dir.path().join(format!("{shard}.tar")), members);
    }
    let manifest = index(dir.path().join("{0..9}.tar")).await.unwrap();
    let epoch =
        Order::new(&manifest, &Sampling { shuffle: Some(true), ..Sampling::default() }, 0).unwrap().epoch(0);
    let labels: Vec<_> =
        (0..1000).map(|position| manifest.sample(epoch.row(position)).label.unwrap()).collect();
    assert!(labels[..256].iter().collect::<BTreeSet<_>>().len() > 85);
    let count = |class| labels.iter().filter(|&&label| label == class).count() as f64;
    let chi_squared: f64 = (0..100).map(|class| (count(class) - 10.0).powi(2) / 10.0).sum();
    // The 99.9th percentile for 99 degrees of freedom.
    assert!(chi_squared < 148.2, "{chi_squared}");
}

#[tokio::test]
async fn litter_and_masks_are_not_taken_for_images() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("0.tar");
    write_tar(
        &path,
        [
            ("d/._a.jpg", ""),
            ("d/a.seg.png", "mask"),
            ("d/.DS_Store", ""),
            ("d/a.jpg", "image"),
            ("d/a.cls", "cat"),
        ],
    );
    let manifest = index(&path).await.unwrap();
    assert_eq!(
        (contents(&manifest).await, &*manifest.classes()[0].name),
        (vec![("image".into(), Some(0))], "cat")
    );
}

#[tokio::test]
async fn a_shard_rewritten_at_the_same_size_is_reported_as_changed() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("0.tar");
    write_tar(&path, [("a.jpg", "a"), ("b.jpg", "b")]);
    let manifest = index(&path).await.unwrap();
    write_tar(&path, [("b.jpg", "b"), ("a.jpg", "a")]);
    assert_eq!(read(&local_reader(), samples(&manifest)).await.unwrap_err().kind(), ErrorKind::Changed);
}

#[tokio::test]
async fn a_broken_shard_is_refused_with_the_cause() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("0.tar");
    write_tar(&path, [("a.jpg", ""), ("a.JPG", "")]);
    assert_fails(index(&path).await, &["0.tar", "two members"]);
    write_tar(&path, [("a.jpg", ""), ("b.jpg", ""), ("a.cls", "0")]);
    assert_fails(index(&path).await, &["0.tar", "no image", "--sort=name"]);
    write_tar(&path, [("a.jpg", "x".repeat(600)), ("b.jpg", "x".repeat(512))]);
    let whole = fs::read(&path).unwrap();
    for length in (0..whole.len()).step_by(256) {
        fs::write(&path, &whole[..length]).unwrap();
        assert_fails(index(&path).await, &["0.tar is not a whole tar file"]);
    }
    fs::write(&path, b"\x1f\x8b\x08").unwrap();
    assert_fails(index(&path).await, &["gzip", "unpack"]);
}

#[tokio::test]
async fn a_folder_of_several_splits_is_not_mixed() {
    let dir = tempfile::tempdir().unwrap();
    for name in ["train-0.tar", "val-0.tar"] {
        write_tar(&dir.path().join(name), [("a.jpg", name)]);
    }
    assert_fails(index(dir.path()).await, &["several splits", "pattern"]);
    assert_eq!(contents(&index(dir.path().join("val-*")).await.unwrap()).await, [("val-0.tar".into(), None)]);
    fs::write(dir.path().join("preview.png"), "preview").unwrap();
    assert_fails(index(dir.path()).await, &["both images and shards"]);
    assert_eq!(contents(&index(dir.path().join("*.png")).await.unwrap()).await, [("preview".into(), None)]);
}
