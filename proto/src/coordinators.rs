//! The coordinators of one cluster, and a client's way from one to the next.

use std::{fmt, str::FromStr, sync::Arc};

use parking_lot::Mutex;

use crate::{
    security::Security,
    transport::{Address, AddressError, Connection},
    v1::coordinator_client::CoordinatorClient,
};

/// One or more addresses, written with commas between them. One name may stand for many coordinators.
#[derive(Debug, Clone)]
pub struct Coordinators {
    addresses: Arc<[Address]>,
    /// Counts for these instead of the cluster's.
    security: Option<Security>,
}

impl Coordinators {
    /// A coordinator in this process, on a port with a token of its own.
    pub fn private(address: Address, security: Security) -> Self {
        Self { security: Some(security), ..address.into() }
    }

    pub fn addresses(&self) -> &[Address] {
        &self.addresses
    }

    /// Starts at the first. Needs a Tokio runtime.
    pub fn link(&self, security: &Security) -> Link {
        let security = self.security.as_ref().unwrap_or(security).clone();
        let current = Mutex::new((0, self.addresses[0].coordinator(&security)));
        Link { addresses: self.addresses.clone(), security, current }
    }
}

impl From<Address> for Coordinators {
    fn from(address: Address) -> Self {
        Self { addresses: [address].into(), security: None }
    }
}

impl FromStr for Coordinators {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        let addresses = text.split(',').map(|address| address.trim().parse()).collect::<Result<_, _>>()?;
        Ok(Self { addresses, security: None })
    }
}

impl fmt::Display for Coordinators {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.addresses.iter().map(Address::to_string).collect::<Vec<_>>().join(","))
    }
}

/// The connection to the coordinator that is in use.
pub struct Link {
    addresses: Arc<[Address]>,
    security: Security,
    current: Mutex<(usize, CoordinatorClient<Connection>)>,
}

impl Link {
    pub fn client(&self) -> CoordinatorClient<Connection> {
        self.current.lock().1.clone()
    }

    pub fn security(&self) -> &Security {
        &self.security
    }

    pub fn address(&self) -> Address {
        self.addresses[self.current.lock().0].clone()
    }

    /// Goes to the next address. The connection is new even if that is the same, since a load balancer may
    /// then choose another coordinator.
    pub fn move_on(&self) {
        let mut current = self.current.lock();
        let next = (current.0 + 1) % self.addresses.len();
        *current = (next, self.addresses[next].coordinator(&self.security));
    }
}
