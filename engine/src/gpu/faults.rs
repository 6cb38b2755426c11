//! Faults that tests switch on by making files in the folder `FEEDMILL_TEST_FAULTS`. Release builds have none.

use std::{env, fs, path::PathBuf, thread, time::Duration};

use super::device::Device;

/// Called while a submission is on the device.
pub(super) fn strike(device: &Device) {
    let Some(folder) = env::var_os("FEEDMILL_TEST_FAULTS").map(PathBuf::from) else { return };
    if fs::rename(folder.join("hang"), folder.join("hanging")).is_ok() {
        while folder.join("hanging").exists() {
            thread::sleep(Duration::from_millis(100));
        }
    }
    if fs::remove_file(folder.join("lose")).is_ok() {
        device.wgpu.destroy();
    }
    if let Some(milliseconds) =
        fs::read_to_string(folder.join("delay")).ok().and_then(|text| text.parse().ok())
    {
        thread::sleep(Duration::from_millis(milliseconds));
    }
}
