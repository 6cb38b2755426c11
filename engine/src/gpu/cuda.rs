//! Finds the adapter that a CUDA device is. Vulkan lists GPUs in its own order and ignores `CUDA_VISIBLE_DEVICES`,
//! but both give a GPU the same UUID.

use std::{env, ffi::c_int, sync::LazyLock};

use libloading::Library;

use super::AdapterSummary;

pub(super) const VARIABLE: &str = "CUDA_VISIBLE_DEVICES";
const NVIDIA: u32 = 0x10DE;
const SUCCESS: c_int = 0;
const ERROR_NO_DEVICE: c_int = 100;

/// Those of the devices that this process sees, in CUDA's order. `None` if there is no driver to ask.
static UUIDS: LazyLock<Option<Vec<[u8; 16]>>> = LazyLock::new(|| {
    // SAFETY: these are the signatures in `cuda.h`, and each pointer is to a local of that type. The driver is
    // never unloaded, since it starts threads.
    unsafe {
        let driver = Box::leak(Box::new(Library::new("libcuda.so.1").ok()?));
        let init = driver.get::<unsafe extern "C" fn(u32) -> c_int>(b"cuInit").ok()?;
        let get = driver.get::<unsafe extern "C" fn(*mut c_int, c_int) -> c_int>(b"cuDeviceGet").ok()?;
        let uuid_of =
            driver.get::<unsafe extern "C" fn(*mut [u8; 16], c_int) -> c_int>(b"cuDeviceGetUuid").ok()?;
        let uuids = (0..).map_while(|ordinal| {
            let (mut device, mut uuid) = (0, [0; 16]);
            (get(&mut device, ordinal) == SUCCESS && uuid_of(&mut uuid, device) == SUCCESS).then_some(uuid)
        });
        match init(0) {
            SUCCESS => Some(uuids.collect()),
            ERROR_NO_DEVICE => Some(Vec::new()),
            _ => None,
        }
    }
});

/// The index of the adapter for CUDA's device `ordinal`, which wraps around. `None` if every adapter is hidden.
pub(super) fn adapter_of(ordinal: usize, adapters: &[AdapterSummary]) -> Option<usize> {
    let variable = env::var(VARIABLE).ok();
    // Starting CUDA fixes what the process sees, so it is not started where there is no choice.
    let has_choice = variable.is_some() || adapters.iter().filter(|adapter| !adapter.is_cpu).count() > 1;
    let asks = has_choice && adapters.iter().any(|adapter| adapter.vendor == NVIDIA);
    choose(ordinal, adapters, if asks { UUIDS.as_deref() } else { None }, variable.as_deref())
}

fn choose(
    ordinal: usize,
    adapters: &[AdapterSummary],
    uuids: Option<&[[u8; 16]]>,
    variable: Option<&str>,
) -> Option<usize> {
    let is_gpu = |index: &usize| adapters.get(*index).is_some_and(|adapter| !adapter.is_cpu);
    let visible: Vec<Option<usize>> = match (uuids, variable) {
        (Some(uuids), _) => {
            uuids.iter().map(|uuid| adapters.iter().position(|adapter| adapter.uuid == Some(*uuid))).collect()
        }
        // Without CUDA, as on AMD's cards, the variable's numbers can only be taken as Vulkan's.
        (None, Some(variable)) => {
            let find = |entry: &str| match entry.strip_prefix("GPU-") {
                Some(start) => adapters.iter().position(|adapter| adapter.has_uuid(start)),
                None => entry.parse().ok().filter(is_gpu),
            };
            variable.split(',').map_while(|entry| find(entry.trim())).map(Some).collect()
        }
        (None, None) => return Some(ordinal).filter(is_gpu).or(Some(0)),
    };
    let own = ordinal.checked_rem(visible.len()).and_then(|index| visible[index]);
    // A card that is hidden may be another job's.
    own.or_else(|| {
        adapters.iter().position(|adapter| adapter.is_cpu || uuids.is_some() && adapter.vendor != NVIDIA)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Three cards with the UUIDs 0a0a…, 0b0b… and 0c0c…, and lavapipe.
    fn machine() -> Vec<AdapterSummary> {
        let adapter = |byte, is_cpu| AdapterSummary {
            name: String::new(),
            driver: String::new(),
            backend: String::new(),
            is_cpu,
            vendor: if is_cpu { 0 } else { NVIDIA },
            uuid: Some([byte; 16]),
        };
        vec![adapter(10, false), adapter(11, false), adapter(12, false), adapter(0, true)]
    }

    #[test]
    fn a_cuda_device_gets_its_own_card_whatever_vulkans_order() {
        let of = |ordinal| choose(ordinal, &machine(), Some(&[[12; 16], [10; 16]]), Some("0,1"));
        assert_eq!([0, 1, 2].map(of), [Some(2), Some(0), Some(2)]);
    }

    #[test]
    fn a_hidden_card_is_never_taken() {
        let (hidden, unknown_to_vulkan): (&[_], &[_]) = (&[], &[[99; 16]]);
        for uuids in [Some(hidden), Some(unknown_to_vulkan), None] {
            assert_eq!(choose(0, &machine(), uuids, Some("")), Some(3));
            assert_eq!(choose(0, &machine()[..3], uuids, Some("-1")), None);
        }
    }

    #[test]
    fn without_cuda_the_variable_is_read_as_numbers_or_uuids() {
        let of = |ordinal, variable| choose(ordinal, &machine(), None, variable);
        assert_eq!(of(1, Some("0, 2")), Some(2));
        assert_eq!(of(0, Some("GPU-0b0b0b0b-0b0b,GPU-0a")), Some(1));
        assert_eq!([1, 3].map(|ordinal| of(ordinal, None)), [Some(1), Some(0)]);
    }
}
