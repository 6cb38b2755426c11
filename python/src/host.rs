//! The runtime and the cluster that loaders share. The last loader to close stops both.

use std::{
    collections::BTreeMap,
    env,
    pin::pin,
    sync::{Arc, LazyLock, Weak},
    time::Duration,
};

use feedmill::{Cluster, printable_error};
use feedmill_client::Options;
use feedmill_engine::{AdapterSummary, adapter_for, adapters};
use parking_lot::Mutex;
use pyo3::prelude::*;
use tokio::{runtime::Runtime, task::JoinSet};

use crate::{error::ClusterError, settings::RunSettings};

/// How long a wait lasts between looks for Ctrl-C. It exceeds the tick at which a loader checks its timeout.
const SLICE: Duration = Duration::from_millis(120);
/// A read from a dead disk must not keep the interpreter from exiting.
const SHUTDOWN: Duration = Duration::from_secs(5);

static ADAPTERS: LazyLock<Vec<AdapterSummary>> = LazyLock::new(adapters);

/// By the flags for security, and for the coordinator or the adapter.
static HOSTS: Mutex<BTreeMap<Vec<String>, Weak<Host>>> = Mutex::new(BTreeMap::new());

/// Use it, and drop it, only without the GIL: its threads take the GIL to allocate.
pub(crate) struct Host {
    /// Fields drop in order. With all tasks gone, the cluster has the last engine, and joins its threads here.
    pub threads: Threads,
    cluster: Cluster,
    _last: ReturnsMemory,
}

/// mimalloc hands freed pages back to the system during later allocations, and after the last host none come.
struct ReturnsMemory;

impl Drop for ReturnsMemory {
    fn drop(&mut self) {
        // SAFETY: this is its signature in `mimalloc.h`, and any thread may call it at any time.
        unsafe extern "C" {
            safe fn mi_collect(force: bool);
        }
        mi_collect(true);
    }
}

impl Host {
    /// An embedded cluster runs on the trainer's `gpu`, unless a variable names another adapter.
    pub fn shared(RunSettings { coordinator, security, gpu, .. }: &RunSettings) -> PyResult<Arc<Self>> {
        let mut flags = security.clone();
        if let Some(address) = coordinator {
            flags.push(format!("--coordinator={address}"));
        } else if ["FEEDMILL_COORDINATOR", "FEEDMILL_ADAPTER"].iter().all(|name| env::var_os(name).is_none())
        {
            let adapter = adapter_for(Some(*gpu), &ADAPTERS)
                .map_err(|error| ClusterError::new_err(error.to_string()))?;
            flags.push(format!("--adapter={adapter}"));
        }
        let running = HOSTS.lock().get(&flags).and_then(Weak::upgrade);
        if let Some(host) = running {
            return Ok(host);
        }
        let threads = Threads(Some(Runtime::new()?));
        let cluster = threads.wait(Cluster::start(flags.clone()), || Ok(()))?;
        let cluster = cluster.map_err(|error| ClusterError::new_err(printable_error(&error)))?;
        let host = Arc::new(Self { threads, cluster, _last: ReturnsMemory });
        HOSTS.lock().insert(flags, Arc::downgrade(&host));
        Ok(host)
    }

    pub fn options(&self) -> Options {
        self.cluster.options.clone()
    }
}

/// The runtime, absent only during the drop.
pub(crate) struct Threads(Option<Runtime>);

impl Threads {
    /// Runs `future` for one slice at most.
    pub fn briefly<F: Future>(&self, future: F) -> Option<F::Output> {
        let runtime = self.0.as_ref().expect("it is not dropped");
        runtime.block_on(async { tokio::time::timeout(SLICE, future).await.ok() })
    }

    /// Runs `future` until it ends, or a signal handler raises, or `go_on` fails.
    pub fn wait<F: Future>(&self, future: F, go_on: impl Fn() -> PyResult<()>) -> PyResult<F::Output> {
        let mut future = pin!(future);
        loop {
            if let Some(output) = self.briefly(&mut future) {
                return Ok(output);
            }
            Python::attach(|py| py.check_signals())?;
            go_on()?;
        }
    }

    /// Like [`Self::wait`], but on the runtime's threads, beside the connections. So the caller is woken once, and
    /// not for each frame.
    pub fn delegate<T: Send + 'static>(
        &self,
        future: impl Future<Output = T> + Send + 'static,
        go_on: impl Fn() -> PyResult<()>,
    ) -> PyResult<T> {
        let mut task = JoinSet::new();
        task.spawn_on(future, self.0.as_ref().expect("it is not dropped").handle());
        Ok(self.wait(task.join_all(), go_on)?.remove(0))
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_timeout(SHUTDOWN);
        }
    }
}
