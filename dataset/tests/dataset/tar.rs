use std::{collections::BTreeSet, fs, path::Path};

use feedmill_dataset::{Access, Dataset, ErrorKind, Gap, Manifest, Order, Sampling, sample_name};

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

#[tokio::test]
async fn a_sample_without_its_image_is_kept_as_a_bad_one_and_documents_are_no_samples() {
    let dir = tempfile::tempdir().unwrap();
    let whole =
        [("LICENSE.txt", ""), ("v1.0/0.jpg", ""), ("v1.0/0.cls", "3"), ("README.md", ""), ("2.jfif", "two")];
    write_tar(&dir.path().join("0.tar"), whole);
    write_tar(&dir.path().join("1.tar"), [("v1.0/1.cls", "4"), ("v1.0/1.txt", "a"), ("license_7.txt", "b")]);
    let manifest = index(dir.path()).await.unwrap();
    assert_eq!(gaps(&manifest).await, [None, Some(Gap::Label), Some(Gap::Image), Some(Gap::Image)]);
    assert!(sample_name(&manifest.sample(2)).starts_with("v1.0/1 in "));
    assert_eq!(contents(&manifest).await[1..3], [("two".into(), None), ("".into(), Some(4))]);
    assert_fails(index(dir.path().join("1.tar")).await, &["no image among", "image_field"]);
}

#[tokio::test]
async fn a_label_is_found_by_its_key_in_json_and_an_object_is_never_a_class() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("0.tar");
    let texts =
        [r#"{"label": 10, "of": {"kind": "dog"}}"#, r#"{"label": 2.0, "of": {"kind": "cat"}}"#, "{", "{}"];
    write_tar(
        &path,
        (0..4).flat_map(|row| [(format!("{row}.jpg"), ""), (format!("{row}.json"), texts[row])]),
    );
    let by = async |label_field: &str| {
        index_with(&Dataset { label_field: label_field.into(), ..dataset(&path) }, &Access::unrestricted())
            .await
    };
    let manifest = by("json.label").await.unwrap();
    assert!(manifest.labels().eq([Some(10), Some(2), None, None]));
    assert_eq!(field(&local_reader(), &manifest, "json").await, texts.map(|text| Some(text.into())));
    assert!(by("json.of.kind").await.unwrap().labels().eq([Some(1), Some(0), None, None]));
    assert!(by("json.lable").await.unwrap().warnings()[0].contains("json.lable"));
    assert_fails(by("json.of").await, &["\"0\"", "several values"]);
    assert_fails(by("json").await, &["0.tar", "JSON object", "json.label"]);

    write_tar(&path, [("0.jpg", ""), ("0.json", &texts[0].replace("10", "11"))]);
    let relabelled = by("json.label").await.unwrap();
    relabelled.save(&dir.path().join("saved")).unwrap();
    write_tar(&path, [("0.jpg", ""), ("0.json", texts[0])]);
    let stale = samples(&index(dir.path().join("saved")).await.unwrap());
    assert_eq!(read(&local_reader(), stale).await.unwrap_err().kind(), ErrorKind::Changed);
}

async fn index_shards(names: &str) -> feedmill_dataset::Result<Manifest> {
    let dir = tree(names.split(' '));
    for name in names.split(' ').filter(|name| name.ends_with(".tar")) {
        write_tar(&dir.path().join(name), [("a.jpg", name)]);
    }
    index(dir.path()).await
}

#[tokio::test]
async fn splits_are_known_by_the_shape_of_their_names() {
    for names in [
        "train-000.tar train-001.tar eval-000.tar",
        "train-00000-of-00001-9f2c01ab.tar unsupervised-00000-of-00001-77e0d3aa.tar",
        "fit-0.tar probe-0.tar",
        "tr-0.tar te-0.tar",
        "lernen0.tar lernen1.tar pruefen2.tar",
        "coco-0.tar coco-1.tar coco-minival-0.tar",
        "query/0.tar gallery/0.tar",
        "train.tar unseen.tar",
        "train2017-0.tar val2017-0.tar",
    ] {
        assert_fails(index_shards(names).await, &["several splits", "pattern"]);
    }
    for names in [
        "00000.tar 00001.tar",
        "train-00000-of-00002-9f2c01ab.tar train-00001-of-00002-abcdefab.tar",
        "part-0-1b9d6bcd-bbfd-4b2d.tar part-0-c3e1f00a-face-1234.tar",
        "x7kq2mzp-0.tar qzxkwpmr-0.tar qzxkwp12-0.tar",
        "2024-01-31-0.tar 2024-02-01-0.tar 20240301T1200Z-0.tar",
        "crawl-2024-Jan-0.tar crawl-2024-Feb-0.tar",
        "rank0/shard-0.tar rank1/shard-0.tar",
        "part-aa.tar part-ab.tar xaa.tar",
        "cat.tar dog.tar",
        "n01440764.tar n01443537.tar",
        "train-coco-0.tar train-laion-0.tar",
    ] {
        let manifest = index_shards(names).await.unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(manifest.len() as usize, names.split(' ').count());
    }
}

#[tokio::test]
async fn a_compressed_shard_among_others_is_named() {
    for packed in ["part-1.tar.gz", "part-1.tgz", "part-1.tar.zst"] {
        assert_fails(index_shards(&format!("part-0.tar {packed}")).await, &[packed, "unpack"]);
        assert_fails(index_shards(packed).await, &[packed, "unpack"]);
    }
    let unpacked = index_shards("part-0.tar part-0.tar.gz part-0.tgz sizes.json _SUCCESS").await.unwrap();
    assert!(unpacked.warnings().is_empty());
    let beside = index_shards("part-0.tar annotations.tar.gz").await.unwrap();
    assert!(beside.warnings()[0].contains("annotations.tar.gz"));

    let dir = tree(["1.tar.gz"]);
    write_tar(&dir.path().join("0.tar"), [("a.jpg", "")]);
    fs::write(dir.path().join("1.tar.gz"), b"\x1f\x8b\x08").unwrap();
    assert_fails(index(dir.path().join("*")).await, &["1.tar.gz is a gzip file"]);
}
