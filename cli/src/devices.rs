//! What Linux's device files tell of why Vulkan has found no GPU.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use rustix::fs::{Access, access};

/// `dev` is the folder of device files.
pub(crate) fn why_no_gpu(dev: &Path) -> String {
    if dev.join("nvidiactl").exists() {
        return "an NVIDIA device is here, so the driver's graphics libraries are missing, or it is a MIG slice"
            .into();
    }
    let mut nodes = fs::read_dir(dev.join("dri")).into_iter().flatten().flatten();
    let Some(node) = nodes.find(|node| node.file_name().as_encoded_bytes().starts_with(b"renderD")) else {
        return format!("{} has no GPU device; a container has only those that it asks for", dev.display());
    };
    let path = node.path();
    match (access(&path, Access::READ_OK | Access::WRITE_OK), node.metadata()) {
        (Err(_), Ok(file)) => format!("this user may not open {}; join group {}", path.display(), file.gid()),
        _ => format!("{} is here, but no installed Vulkan driver supports it", path.display()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_follows_the_devices() {
        let dev = tempfile::tempdir().unwrap();
        fs::create_dir(dev.path().join("dri")).unwrap();
        for (file, cause) in [
            ("dri/card0", "has no GPU device"),
            ("dri/renderD128", "renderD128 is here, but no installed Vulkan driver"),
            ("nvidiactl", "graphics libraries are missing"),
        ] {
            fs::write(dev.path().join(file), "").unwrap();
            assert!(why_no_gpu(dev.path()).contains(cause), "{file}");
        }
    }
}
