use std::{fs, path::Path};

use feedmill_dataset::{Access, Dataset, Manifest, Progress, Reader, Result, Sample};
use tempfile::TempDir;

/// A folder of files that each hold their own relative path.
pub fn tree(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for path in paths {
        let path = path.as_ref();
        fs::create_dir_all(dir.path().join(path).parent().unwrap()).unwrap();
        fs::write(dir.path().join(path), path.as_os_str().as_encoded_bytes()).unwrap();
    }
    dir
}

pub fn dataset(location: impl AsRef<Path>) -> Dataset {
    Dataset { location: location.as_ref().to_str().unwrap().into(), ..Dataset::default() }
}

pub async fn index_with(dataset: &Dataset, access: &Access) -> Result<Manifest> {
    Manifest::index(dataset, access, &Progress::default()).await
}

pub async fn index(location: impl AsRef<Path>) -> Result<Manifest> {
    index_with(&dataset(location), &Access::unrestricted()).await
}

pub fn samples(manifest: &Manifest) -> Vec<Sample> {
    (0..manifest.len()).map(|row| manifest.sample(row)).collect()
}

pub async fn read(reader: &Reader, samples: Vec<Sample>) -> Result<Vec<Vec<u8>>> {
    let batch = reader.open(samples).await?;
    let mut buffer = b"stale".to_vec();
    (0..batch.samples().len()).map(|index| batch.read(index, &mut buffer).map(|()| buffer.clone())).collect()
}

/// Each sample's content as text, and its label.
pub async fn contents(manifest: &Manifest) -> Vec<(String, Option<i64>)> {
    let images = read(&Reader::new(Access::unrestricted()), samples(manifest)).await.unwrap();
    images.iter().map(|image| String::from_utf8_lossy(image).into_owned()).zip(manifest.labels()).collect()
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T>, words: &[&str]) {
    let message = result.err().expect("it should fail").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}
