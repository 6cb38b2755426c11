//! Reads the bytes of samples for a worker.
//!
//! Samples come from clients, so every read goes through the [`Access`] rule. A read gives the whole
//! sample or an error: never part of one.

use std::{fs::File, io};

use rustix::io::Errno;

use crate::{Access, Error, Result, Sample, error::show, limits};

/// Make one per worker. Clones are cheap.
#[derive(Clone)]
pub struct Reader {
    access: Access,
}

/// Samples that are ready to be read, from any threads.
pub struct Batch {
    access: Access,
    samples: Vec<Sample>,
}

impl Reader {
    pub fn new(access: Access) -> Self {
        Self { access }
    }

    /// Does the waiting that a batch needs, such as fetching what is remote. Local files are not touched.
    pub async fn open(&self, samples: Vec<Sample>) -> Result<Batch> {
        Ok(Batch { access: self.access.clone(), samples })
    }
}

impl Batch {
    pub fn samples(&self) -> &[Sample] {
        &self.samples
    }

    /// Replaces the content of `buffer` with the encoded image of sample `index`. Blocks on the disk.
    pub fn read(&self, index: usize, buffer: &mut Vec<u8>) -> Result<()> {
        buffer.clear();
        let sample = &self.samples[index];
        let (file, found) = self.access.open_file(&sample.location)?;
        if found != sample.file_size {
            return Err(Error::Resized { place: sample_name(sample), indexed: sample.file_size, found });
        }
        if found > limits::SAMPLE_BYTES {
            return Err(Error::TooLarge {
                place: sample_name(sample),
                size: found,
                limit: limits::SAMPLE_BYTES,
            });
        }
        read_range(&file, 0, found as usize, buffer).map_err(|cause| Error::read(&sample.location, cause))
    }
}

/// How messages name a sample, so that a person can find it.
pub fn sample_name(sample: &Sample) -> String {
    show(&sample.location)
}

/// Replaces the content of `buffer` with a range of a file, without zeroing it first.
pub(crate) fn read_range(file: &File, offset: u64, size: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
    buffer.clear();
    buffer.reserve(size);
    while buffer.len() < size {
        let filled = buffer.len();
        match rustix::io::pread(
            file,
            &mut buffer.spare_capacity_mut()[..size - filled],
            offset + filled as u64,
        ) {
            Ok(([], _)) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok((read, _)) => {
                let length = filled + read.len();
                // SAFETY: `read` is the start of the spare capacity, which `pread` has initialised.
                unsafe { buffer.set_len(length) }
            }
            Err(Errno::INTR) => {}
            Err(cause) => return Err(cause.into()),
        }
    }
    Ok(())
}
