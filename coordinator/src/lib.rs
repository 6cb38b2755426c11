//! Jobs, membership, placement and the relay.
